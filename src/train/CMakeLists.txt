# Training is part of libproa-vision.

target_sources(proa_vision PRIVATE
  buckets.c optimizer.c routines.c
  audit.c batch.c checkpoint.c classes.c curve.c data.c lines.c output.c parameters.c rows.c train.c
  trainee.c ../base/json_tree.c ../base/utf8.c)
target_link_libraries(proa_vision PRIVATE PkgConfig::jansson)

# The libraries never print.
target_sources(proa_hub PRIVATE console.c)
