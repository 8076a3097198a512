# proa_core is the library's objects, which the C tests link to reach its insides.

find_package(Threads REQUIRED)

add_library(proa_core OBJECT
  base/budget.c base/draft.c base/error.c base/file.c base/heap.c base/json.c base/json_tree.c
  base/launcher.c base/library.c base/pool.c base/rehearsal.c base/system.c base/tensor.c
  base/text.c base/utf8.c

  graph/advice.c graph/bulk.c graph/dim.c graph/graph.c graph/partition.c graph/print.c graph/run.c
  graph/verify.c

  ops/boxes.c ops/build.c ops/collectives.c ops/complex.c ops/control.c ops/conv.c ops/ctc.c
  ops/einsum.c ops/fold.c ops/fourier.c ops/gather.c ops/gradients.c ops/indexing.c ops/layers.c
  ops/loops.c ops/lstm_gradient.c ops/map.c ops/math.c ops/matmul.c ops/move.c ops/noise.c
  ops/pad.c ops/pool.c ops/pyramid.c ops/quantize.c ops/recur.c ops/reduce.c ops/sample.c
  ops/shape_arithmetic.c ops/slopes.c ops/sort.c ops/sparse.c ops/sparse_ops.c ops/sparse_ports.c
  ops/support.c ops/suppress.c ops/tensor_array.c ops/vision.c ops/window_gradients.c

  device/device.c device/engine.c device/host.c device/job.c device/kernels.c device/plugins.c
  device/store.c

  passes/activations.c passes/attention.c passes/common_subexpressions.c passes/dead_code.c
  passes/dead_channels.c passes/fold_affines.c passes/fold_constants.c passes/fold_layers.c
  passes/fuse.c
  passes/gradients.c passes/hoist_maps.c passes/layout.c passes/likeliest.c passes/lower_windows.c
  passes/min_cut.c passes/move_linear.c passes/norms.c passes/overlap.c passes/partition.c
  passes/pipeline.c passes/place.c passes/pyramids.c passes/quantized.c passes/rewrite.c
  passes/schedule.c passes/simplify.c passes/split_up.c passes/updates.c

  exec/bands.c exec/bind.c exec/cascades.c exec/context.c exec/courier.c exec/memory_plan.c
  exec/plan.c exec/profile.c exec/rounding.c exec/run.c exec/stream_plan.c exec/streams.c

  api/builder.c api/device_list.c api/devices.c api/model.c api/placement.c

  check/cases.c check/check.c check/compare.c check/findings.c check/guarded.c check/transport.c)
target_include_directories(proa_core PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(proa_core PUBLIC _GNU_SOURCE)
if(PROA_SANITIZE)
  target_compile_definitions(proa_core PUBLIC PROA_SANITIZED)
endif()
# Arithmetic is fused only where the source says so, or results would depend on the compiler.
target_compile_options(proa_core PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
target_link_libraries(proa_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

add_subdirectory(backend/cpu)
add_subdirectory(backend/gpu)
add_subdirectory(import)
add_subdirectory(hub)

# These run once for each op of a model, and gain nothing from unrolling but size.
get_target_property(cold_sources proa_core SOURCES)
list(FILTER cold_sources INCLUDE REGEX "(^check|import/(onnx|paddle|cinn))/[a-z_]+\\.c$")
list(FILTER cold_sources EXCLUDE REGEX "(weights|tensors|pir)\\.c$")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

add_library(proa SHARED)
add_library(proa::proa ALIAS proa)
target_link_libraries(proa PRIVATE proa_core)
target_include_directories(proa PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The pool's threads outlive any dlclose, so their code must too.
target_link_options(proa PRIVATE LINKER:-z,nodelete)

add_subdirectory(vision)
add_subdirectory(train)
