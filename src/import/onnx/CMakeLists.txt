target_sources(proa_core PRIVATE
  attention.c constants.c control.c elementwise.c indexing.c layers.c outline.c quantized.c
  reader.c reductions.c rules.c shapes.c signals.c support.c tensors.c vision.c windows.c)
