# Installs the libraries, their headers, the command, and the files by which pkg-config and CMake
# find them. All paths are relative, so the tree works under any prefix.

include(CMakePackageConfigHelpers)
include(cmake/Static.cmake)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/proa)
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

set_target_properties(proa proa_vision PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(proa_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})

install(TARGETS proa proa_vision proa_static proa_vision_static
  EXPORT proa INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS proa_cli)
install(DIRECTORY include/proa TYPE INCLUDE)
install(FILES LICENSE THIRD-PARTY.md TYPE DOC)

install(EXPORT proa NAMESPACE proa:: FILE proaConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(proaConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/proaConfigVersion.cmake DESTINATION ${package_dir})

foreach(name proa proa-vision proa-static proa-vision-static)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
