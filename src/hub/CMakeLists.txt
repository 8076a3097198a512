# Linked into the command and the Python extension. libproa hides the few files of its own that
# this shares, so they are compiled again.

pkg_check_modules(nettle REQUIRED IMPORTED_TARGET GLOBAL nettle)
pkg_check_modules(curl REQUIRED libcurl>=7.61) # for its header; libcurl.c opens it at run time

add_library(proa_hub STATIC
  cache.c choose.c download.c hash.c http.c libcurl.c ocr.c progress.c pull.c repository.c token.c
  ../base/budget.c ../base/draft.c ../base/error.c ../base/file.c ../base/heap.c
  ../base/json_tree.c ../import/names.c)
target_include_directories(proa_hub PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_include_directories(proa_hub SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
target_compile_definitions(proa_hub PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(proa_hub PRIVATE
  proa::vision PkgConfig::jansson PkgConfig::nettle Threads::Threads ${CMAKE_DL_LIBS})

set(curl_name libcurl.so.4)
if(PROA_WHEEL_LIBRARIES)
  set(curl_name libproa-curl.so)
endif()
set_source_files_properties(libcurl.c PROPERTIES COMPILE_DEFINITIONS PROA_LIBCURL="${curl_name}")
