find_package(Threads REQUIRED)
pkg_check_modules(cli_json REQUIRED IMPORTED_TARGET jansson>=2.11)

add_executable(proa_cli
  arguments.c bench.c check.c compile.c devices.c documents.c inputs.c inspect.c machine.c main.c
  npy.c ocr.c ocr_formats.c ocr_ranks.c ocr_record.c ocr_results.c outputs.c pictures.c predict.c
  print.c profile.c pull.c run.c scaling.c session.c status.c train.c)
set_target_properties(proa_cli PROPERTIES OUTPUT_NAME proa)
target_compile_definitions(proa_cli PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(proa_cli PRIVATE proa::vision proa_hub PkgConfig::cli_json Threads::Threads m)
