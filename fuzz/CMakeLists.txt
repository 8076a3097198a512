# With PROA_FUZZ each target is a fuzzer. Otherwise it is a test, which replays what is in finds/.

function(proa_add_fuzzer name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES;FINDS" ${ARGN})
  add_executable(fuzz_${name} ${name}.c support.c ${arg_SOURCES})
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(fuzz_${name} PRIVATE
    _GNU_SOURCE FUZZ_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
  add_dependencies(fuzzers fuzz_${name})
  if(PROA_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    return()
  endif()
  target_sources(fuzz_${name} PRIVATE replay.c)
  foreach(kind ${arg_FINDS})
    file(GLOB finds CONFIGURE_DEPENDS finds/${kind}/*)
    add_test(NAME finds_${kind} COMMAND fuzz_${name} ${finds})
  endforeach()
endfunction()

add_custom_target(fuzzers)
set(src ${PROJECT_SOURCE_DIR}/src)
set(cli ${PROJECT_SOURCE_DIR}/cli)

proa_add_fuzzer(model LIBRARIES proa_core FINDS pir legacy onnx weights)
proa_add_fuzzer(settings LIBRARIES proa_vision FINDS settings)
proa_add_fuzzer(checkpoint SOURCES training.c LIBRARIES proa_vision z FINDS checkpoint)

# These two reach what the libraries hide, so it is compiled again.
proa_add_fuzzer(npy LIBRARIES proa FINDS npy
  SOURCES ${cli}/npy.c ${cli}/status.c ${src}/base/budget.c ${src}/base/draft.c ${src}/base/error.c
    ${src}/base/file.c ${src}/base/heap.c)
target_include_directories(fuzz_npy PRIVATE ${cli})
proa_add_fuzzer(labels LIBRARIES proa_vision PkgConfig::jansson FINDS labels
  SOURCES training.c ${src}/train/lines.c ${src}/train/rows.c ${src}/base/utf8.c ${src}/base/budget.c
    ${src}/base/error.c ${src}/base/file.c ${src}/base/heap.c ${src}/base/json_tree.c)

# It is built with the tests too, so that it is checked with them.
add_library(fuzz_mutator OBJECT mutate.c wire.c)
target_include_directories(fuzz_mutator SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/import)
target_link_libraries(fuzz_mutator PRIVATE proa_core)
if(PROA_FUZZ)
  target_compile_options(fuzz_mutator PRIVATE -fno-sanitize=address,undefined)
  target_link_libraries(fuzz_model PRIVATE fuzz_mutator)
endif()
