# The drivers. They open the vendors' libraries at run time, and need none of their headers.
target_sources(proa_core PRIVATE
  ../../../base/draft.c cache.c compiler.c driver.c opencl.c sources.c stream.c vendor.c)
