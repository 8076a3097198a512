# These use the public API alone, and replace parts of glibc.

function(proa_add_fault_program name)
  add_executable(${name} ${name}.c ${ARGN} digest.c system.c
    ../support/testing.c ${PROJECT_SOURCE_DIR}/src/base/system.c)
  target_include_directories(${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name} PRIVATE FILES_AT="${CMAKE_CURRENT_SOURCE_DIR}/files"
    $<TARGET_PROPERTY:proa_test_support,INTERFACE_COMPILE_DEFINITIONS>)
  target_link_libraries(${name} PRIVATE
    proa_vision PkgConfig::cmocka Threads::Threads z ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(${name} xpu-sim)
endfunction()

proa_add_fault_program(soak)
proa_add_fault_program(sweep scenarios.c)

# QEMU cannot start threads in the child of a fork, and ThreadSanitizer cannot do without its malloc.
if(CMAKE_CROSSCOMPILING OR PROA_SANITIZE MATCHES thread)
  return()
elseif(PROA_SANITIZE) # whose allocator is not safe to fork while other threads are at work
  add_test(NAME sweep COMMAND sweep 15)
else()
  add_test(NAME sweep COMMAND sweep 50)
  add_test(NAME soak COMMAND soak 2)
endif()
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 600)
