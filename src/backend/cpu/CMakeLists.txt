target_sources(proa_core PRIVATE
  attention.c blocks.c copy.c conv.c cpu.c depthwise.c epilogue.c gather.c grid.c image.c isa/baseline.c
  long_winograd.c map.c matmul.c points.c pool.c product.c recur.c reduce.c sample.c scan.c sort.c
  likeliest.c quicksort.c narrow.c slabs.c weights.c crossed.c sparse.c suppress.c totals.c winograd.c work.c
  depthwise_transpose.c filter_grad.c pool_grad.c)

pkg_check_modules(kissfft REQUIRED IMPORTED_TARGET GLOBAL kissfft-float)
target_sources(proa_core PRIVATE fft.c)
target_link_libraries(proa_core PUBLIC PkgConfig::kissfft)

# Only these objects may need more than the baseline.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(proa_core PRIVATE isa/avx2.c isa/avx2_typed.c isa/avx512.c)
  set_source_files_properties(isa/avx2.c isa/avx2_typed.c TARGET_DIRECTORY proa_core
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU") # vectorised tails would add half to its size
    set_property(SOURCE isa/avx2_typed.c TARGET_DIRECTORY proa_core
      APPEND PROPERTY COMPILE_OPTIONS --param=vect-epilogues-nomask=0)
  endif()
  set_source_files_properties(isa/avx512.c TARGET_DIRECTORY proa_core
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mfma")
elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Scheduling before registers are assigned hoists a tile's loads, and then spills its sums.
  set_source_files_properties(isa/baseline.c TARGET_DIRECTORY proa_core
    PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
endif()
set_property(SOURCE isa/avx2.c isa/avx2_typed.c isa/avx512.c isa/baseline.c
  TARGET_DIRECTORY proa_core APPEND PROPERTY COMPILE_OPTIONS ${microkernel_options})
