# libproa-vision uses libproa's public API alone. libproa hides the few files of its own that this
# shares, so they are compiled again.

pkg_check_modules(codecs REQUIRED IMPORTED_TARGET
  libjpeg libpng>=1.6.31 libwebp libwebpdemux stb libexif zlib)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(fribidi REQUIRED IMPORTED_TARGET fribidi)

add_library(proa_vision SHARED
  convert.c draw.c image.c
  formats/bmp.c formats/document.c formats/folder.c formats/jpeg.c formats/libtiff.c formats/pdf.c
  formats/pdf_streams.c formats/png.c formats/raster.c formats/tiff.c formats/webp.c
  network.c resample.c yaml.c
  ocr/boxes.c ocr/classifier.c ocr/detector.c ocr/dictionary.c ocr/feed.c ocr/geometry.c
  ocr/large.c ocr/lines.c ocr/model.c ocr/ocr.c ocr/order.c ocr/recognizer.c ocr/text.c
  ocr/tiles.c ocr/unwarper.c
  predict/filters.c predict/items.c predict/predict.c predict/prepare.c predict/recipe.c
  ../base/budget.c ../base/draft.c ../base/error.c ../base/file.c ../base/heap.c)
add_library(proa::vision ALIAS proa_vision)
set_target_properties(proa_vision PROPERTIES
  OUTPUT_NAME proa-vision EXPORT_NAME vision INSTALL_RPATH $ORIGIN)
target_include_directories(proa_vision PRIVATE ..)
target_compile_definitions(proa_vision PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_compile_options(proa_vision PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
target_link_libraries(proa_vision PUBLIC proa PRIVATE
  PkgConfig::codecs PkgConfig::yaml PkgConfig::fribidi Threads::Threads m ${CMAKE_DL_LIBS})
# libtiff and the C library keep pointers to handlers in it.
target_link_options(proa_vision PRIVATE LINKER:-z,nodelete)

# libtiff is opened at run time, by the name of the version whose headers these are.
pkg_check_modules(tiff REQUIRED libtiff-4)
list(GET tiff_LINK_LIBRARIES 0 tiff_link)
get_filename_component(tiff_file ${tiff_link} REALPATH)
string(REGEX MATCH "libtiff\\.so(\\.[0-9]+)?" tiff_name ${tiff_file})
if(PROA_WHEEL_LIBRARIES)
  set(tiff_name libproa-tiff.so)
endif()
target_include_directories(proa_vision SYSTEM PRIVATE ${tiff_INCLUDE_DIRS})
set_source_files_properties(formats/libtiff.c PROPERTIES
  COMPILE_DEFINITIONS PROA_LIBTIFF="${tiff_name}")
