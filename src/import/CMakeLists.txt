pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROA_PROTOC NAMES protoc-c protoc REQUIRED)

foreach(schema paddle/schema onnx/onnx)
  get_filename_component(folder ${schema} DIRECTORY)
  get_filename_component(name ${schema} NAME)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c)
  add_custom_command(
    OUTPUT ${generated}.c ${generated}.h
    COMMAND ${PROA_PROTOC} --c_out=${CMAKE_CURRENT_BINARY_DIR} ${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder}
    DEPENDS ${schema}.proto
    VERBATIM)

  # A rule is seen only by the targets of its own folder, and proa_core is not one of them.
  add_custom_target(proa_${folder}_schema DEPENDS ${generated}.c ${generated}.h)
  add_dependencies(proa_core proa_${folder}_schema)
  set_source_files_properties(${generated}.c TARGET_DIRECTORY proa_core PROPERTIES GENERATED ON)
  target_sources(proa_core PRIVATE ${generated}.c)
endforeach()

target_sources(proa_core PRIVATE
  blocks.c branches.c by_name.c call.c common.c format.c import.c names.c program.c protobuf.c
  source.c summary.c translate.c variables.c views.c weights.c
  cinn/layouts.c cinn/rules.c
  onnx/attention.c onnx/constants.c onnx/control.c onnx/elementwise.c onnx/indexing.c onnx/layers.c
  onnx/order.c onnx/outline.c onnx/quantized.c onnx/reader.c onnx/reductions.c onnx/rules.c
  onnx/shapes.c onnx/signals.c onnx/support.c onnx/tensors.c onnx/vision.c onnx/windows.c
  paddle/activations.c paddle/arguments.c paddle/boxes.c paddle/collectives.c paddle/constants.c
  paddle/control.c paddle/convolution.c paddle/diagonals.c paddle/dtypes.c paddle/elementwise.c
  paddle/gathers.c paddle/legacy.c paddle/losses.c paddle/norms.c paddle/parts.c paddle/pir.c
  paddle/pixels.c paddle/pooling.c paddle/products.c paddle/recurrent.c paddle/reductions.c
  paddle/resizing.c paddle/rules.c paddle/shapes.c paddle/signals.c paddle/slices.c paddle/sorting.c
  paddle/sparse.c paddle/special.c paddle/views.c paddle/weights.c paddle/windows.c paddle/writer.c)
target_include_directories(proa_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(proa_core PUBLIC PkgConfig::jansson PkgConfig::protobuf_c)
