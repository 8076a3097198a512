# The drivers. They open the vendors' libraries at run time, and need none of their headers.
target_sources(proa_core PRIVATE
  ../../../base/draft.c cache.c compiler.c cuda.c driver.c launches.c offline.c opencl.c rtc.c
  sources.c spares.c stream.c vendor.c)
target_sources(proa_core PRIVATE nccl.c)
