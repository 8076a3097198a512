target_sources(proa_core PRIVATE outline.c reader.c rules.c tensors.c)
