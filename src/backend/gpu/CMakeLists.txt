# The generator and its kernels.
target_sources(proa_core PRIVATE
  attention.c chain.c dialects.c kernels.c lines.c moves.c product.c program.c tiles.c windows.c
  writer.c)

# The drivers and the vendors' libraries, which are opened at run time and need no headers.
target_sources(proa_core PRIVATE
  host/cache.c host/compiler.c host/cuda.c host/driver.c host/launches.c host/nccl.c host/offline.c
  host/opencl.c host/rtc.c host/sources.c host/spares.c host/stream.c host/toolkits.c host/vendor.c
  libraries/clblast.c libraries/contest.c libraries/cublas.c libraries/cudnn.c libraries/cufft.c
  libraries/library.c libraries/trial.c)

file(GLOB templates CONFIGURE_DEPENDS templates/*.cl)
list(APPEND templates ${PROJECT_SOURCE_DIR}/src/ops/terms.h)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/templates.c)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} "-DFILES=${templates}"
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${templates} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)
add_custom_target(proa_templates DEPENDS ${embedded})
add_dependencies(proa_core proa_templates)
set_source_files_properties(${embedded} TARGET_DIRECTORY proa_core PROPERTIES GENERATED ON)
target_sources(proa_core PRIVATE ${embedded})
