# The generator and its kernels.
target_sources(proa_core PRIVATE kernels.c)
