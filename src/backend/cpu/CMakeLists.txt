target_sources(proa_core PRIVATE cpu.c)
