# The vendors' libraries, which are opened at run time too.
target_sources(proa_core PRIVATE clblast.c contest.c cublas.c cudnn.c cufft.c library.c trial.c)
