# libproa-vision uses libproa's public API alone. libproa hides the few files of its own that this
# shares, so they are compiled again.

pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libjpeg libpng>=1.6 libwebp libexif)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(fribidi REQUIRED IMPORTED_TARGET fribidi)

add_library(proa_vision SHARED
  image.c
  network.c resample.c yaml.c
  ../base/error.c ../base/file.c ../base/heap.c)
add_library(proa::vision ALIAS proa_vision)
set_target_properties(proa_vision PROPERTIES
  OUTPUT_NAME proa-vision EXPORT_NAME vision INSTALL_RPATH $ORIGIN)
target_include_directories(proa_vision PRIVATE ..)
target_compile_definitions(proa_vision PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_compile_options(proa_vision PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
target_link_libraries(proa_vision PUBLIC proa PRIVATE
  PkgConfig::codecs PkgConfig::yaml PkgConfig::fribidi Threads::Threads m ${CMAKE_DL_LIBS})
