# The compiler settings that every target shares.

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
# Leaving the rest of a struct zero is how this code writes its defaults.
add_compile_options(-Wno-missing-field-initializers)
if(PROA_WERROR)
  add_compile_options(-Werror)
endif()

if(PROA_SANITIZE)
  add_compile_options(
    -fsanitize=${PROA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${PROA_SANITIZE})
endif()

# gcov derives most counts from others, so an update that a race loses can mark a line as run. Atomic
# ones would make the microkernels many times slower, and they alone do without.
if(PROA_COVERAGE)
  add_compile_options(-O2 --coverage -fprofile-filter-files=/src/ -fprofile-update=atomic)
  add_link_options(--coverage)
  set(microkernel_options -fprofile-update=single)
endif()

# Tracing comparisons would halve the speed, and the fuzzers' mutator has no use for it.
if(PROA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth
    -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/fuzz/uncounted.txt)
endif()
