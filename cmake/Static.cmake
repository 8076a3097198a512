# The static libraries. An archive of plain objects would show a program every inner name, among
# them protobuf-c's for ONNX, which the program may have too. So each is one object, in which only
# the public names are global.

# Makes TARGET_static from the objects of OBJECTS, and sets TARGET_static_flags for pkg-config. Any
# further arguments are targets that it needs.
function(proa_add_static target objects file_name export_name)
  set(merged ${PROJECT_BINARY_DIR}/${file_name}.o)
  add_custom_command(
    OUTPUT ${merged}
    COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)

  # By name alone, so that an installed tree holds no path of the machine that built it.
  set(needed)
  get_target_property(linked ${objects} LINK_LIBRARIES)
  foreach(library IN LISTS linked)
    if(library MATCHES "^PkgConfig::(.+)")
      list(APPEND needed ${${CMAKE_MATCH_1}_LIBRARIES})
    endif()
  endforeach()
  list(APPEND needed m pthread ${CMAKE_DL_LIBS})
  list(TRANSFORM needed PREPEND -l)
  list(APPEND needed -Wl,-z,nodelete) # as for the shared ones, should this end up in a module

  add_library(${target}_static STATIC ${merged})
  add_library(proa::${export_name} ALIAS ${target}_static)
  set_target_properties(${target}_static PROPERTIES
    OUTPUT_NAME ${file_name} EXPORT_NAME ${export_name} LINKER_LANGUAGE C
    ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  target_include_directories(${target}_static INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target}_static INTERFACE ${ARGN} ${needed})
  list(JOIN needed " " flags)
  set(${target}_static_flags ${flags} PARENT_SCOPE)
endfunction()

proa_add_static(proa proa_core proa static)
proa_add_static(proa_vision proa_vision proa-vision vision_static proa_static)
