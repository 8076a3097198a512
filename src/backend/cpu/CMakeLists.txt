target_sources(proa_core PRIVATE
  blocks.c gather.c sample.c sort.c suppress.c
  attention.c conv.c cpu.c depthwise.c epilogue.c grid.c image.c map.c matmul.c pool.c product.c
  reduce.c winograd.c work.c isa/baseline.c
  scan.c totals.c)

# Only these two objects may need more than the baseline.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(proa_core PRIVATE isa/avx2.c isa/avx512.c)
  set_source_files_properties(isa/avx2.c TARGET_DIRECTORY proa_core
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(isa/avx512.c TARGET_DIRECTORY proa_core
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma")
endif()
