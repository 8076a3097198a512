# Training is part of libproa-vision.

target_sources(proa_vision PRIVATE
  buckets.c optimizer.c routines.c)
