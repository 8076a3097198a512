find_package(Threads REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_library(proa_test_support STATIC
  support/devices.c support/fake_device.c support/fake_engine.c
  support/generator.c support/loops.c support/net.c support/reader.c support/testing.c
  support/trial.c
  support/async_device.c support/races.c)
target_include_directories(proa_test_support PUBLIC .)
target_link_libraries(proa_test_support PUBLIC proa_core PkgConfig::cmocka)
target_compile_definitions(proa_test_support PUBLIC
  LINE_READER="${PROJECT_SOURCE_DIR}/examples/line_reader")
if(PROA_SANITIZE STREQUAL "thread") # every instruction set shares work in the same way
  target_compile_definitions(proa_test_support PRIVATE BEST_SET_ALONE)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(proa_test_support PRIVATE SIMULATES_AVX512)
  target_sources(proa_test_support PRIVATE support/simulated_avx512.c)
  # Vectors wider than the baseline's registers are slow to optimise, and have no settled ABI.
  set_source_files_properties(support/simulated_avx512.c PROPERTIES
    COMPILE_OPTIONS "-O1;-ffp-contract=off;-Wno-psabi;${microkernel_options}")
endif()

# Any further arguments are labels. Programs labelled `threads` also run under ThreadSanitizer.
function(proa_add_test name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE proa_core proa_test_support)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "${ARGN}" TIMEOUT 600)
endfunction()

proa_add_test(api threads)
proa_add_test(backward threads)
proa_add_test(builder)
proa_add_test(cascades threads)
proa_add_test(check)
proa_add_test(control)
proa_add_test(dims)
proa_add_test(elementwise)
proa_add_test(engines threads)
proa_add_test(fast)
proa_add_test(fork) # ThreadSanitizer allows no new threads in the child
proa_add_test(fourier threads)
proa_add_test(gpu_kernels)
proa_add_test(gradients)
proa_add_test(graph)
proa_add_test(indexing threads)
proa_add_test(kernels threads)
proa_add_test(math)
proa_add_test(layers threads)
proa_add_test(memory)
proa_add_test(numerics)
proa_add_test(passes)
proa_add_test(patterns)
proa_add_test(place)
proa_add_test(pool threads)
proa_add_test(products threads)
proa_add_test(pyramids threads)
proa_add_test(quantized)
proa_add_test(crossed threads)
proa_add_test(state threads)
proa_add_test(streams threads)
proa_add_test(weights)

target_compile_definitions(test_gradients PRIVATE OP_SOURCES="${PROJECT_SOURCE_DIR}/src/ops/*.c")

target_link_options(test_memory PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=mmap)

add_library(flawed_plugin MODULE support/flawed_plugin.c)
target_include_directories(flawed_plugin PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(flawed_plugin PRIVATE Threads::Threads)
target_compile_definitions(test_check PRIVATE FLAWED_PLUGIN="$<TARGET_FILE:flawed_plugin>")
add_dependencies(test_check flawed_plugin)

proa_add_test(collectives threads)
proa_build_plugin(mirror test-collectives support/mirror_plugin.c)
target_include_directories(mirror PRIVATE .)
target_compile_definitions(test_collectives PRIVATE MIRROR_PLUGIN="$<TARGET_FILE:mirror>")
add_dependencies(test_collectives mirror)

add_library(log_plugin MODULE support/log_plugin.c) # for tests/python/test_streams.py
target_include_directories(log_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)

# libproa-vision hides the parts of the pipeline that this looks into, so they are compiled again.
set(ocr_parts base/budget.c base/error.c base/heap.c base/system.c
  vision/ocr/boxes.c vision/ocr/feed.c vision/ocr/geometry.c vision/ocr/large.c
  vision/ocr/order.c vision/ocr/tiles.c vision/resample.c)
list(TRANSFORM ocr_parts PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_executable(test_ocr test_ocr.c support/testing.c ${ocr_parts})
target_include_directories(test_ocr PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_ocr PRIVATE
  $<TARGET_PROPERTY:proa_test_support,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(test_ocr PRIVATE proa_vision PkgConfig::cmocka m)
add_test(NAME ocr COMMAND test_ocr)
set_tests_properties(ocr PROPERTIES LABELS threads TIMEOUT 600)

add_executable(test_optimizer test_optimizer.c support/testing.c ${PROJECT_SOURCE_DIR}/src/base/system.c)
target_include_directories(test_optimizer PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_optimizer PRIVATE _GNU_SOURCE)
target_link_libraries(test_optimizer PRIVATE proa_vision PkgConfig::cmocka m)
add_test(NAME optimizer COMMAND test_optimizer)

add_executable(test_jansson test_jansson.c)
target_include_directories(test_jansson PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test_jansson PRIVATE LIBPROA="$<TARGET_FILE:proa>"
  $<TARGET_PROPERTY:proa_test_support,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(test_jansson PRIVATE PkgConfig::cmocka PkgConfig::jansson ${CMAKE_DL_LIBS})
add_dependencies(test_jansson proa)
add_test(NAME jansson COMMAND test_jansson)

add_executable(test_token test_token.c)
target_compile_definitions(test_token PRIVATE _GNU_SOURCE)
target_link_libraries(test_token PRIVATE proa_hub PkgConfig::cmocka)
add_test(NAME token COMMAND test_token)

proa_build_plugin(engine_plugin test-engines support/engine_plugin.c)
target_compile_definitions(test_engines PRIVATE
  PLUGIN_PATH="$<TARGET_FILE:engine_plugin>:$<TARGET_FILE:xpu-sim>")
add_dependencies(test_engines engine_plugin xpu-sim)

if(TARGET onednn)
  proa_add_test(onednn)
  target_compile_definitions(test_onednn PRIVATE PLUGIN_PATH="$<TARGET_FILE:onednn>")
  add_dependencies(test_onednn onednn)
  add_test(NAME onednn_sse COMMAND test_onednn) # other kernels, and other layouts
  set_tests_properties(onednn_sse PROPERTIES ENVIRONMENT DNNL_MAX_CPU_ISA=SSE41 TIMEOUT 600)
endif()
proa_build_plugin(spy test-plugins support/spy_plugin.c) # for tests/python/test_plugins.py

add_subdirectory(faults)

add_custom_target(threaded_tests)
get_property(tests DIRECTORY PROPERTY TESTS)
foreach(name ${tests})
  get_test_property(${name} LABELS labels)
  if("threads" IN_LIST labels)
    add_dependencies(threaded_tests test_${name})
  endif()
endforeach()
