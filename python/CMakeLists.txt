# The native parts of the wheel. The extension, the library and the command all lie in the package.

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule NumPy)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

Python_add_library(_native MODULE USE_SABI 3.10 WITH_SOABI
  arrays.c builder.c device.c dlpack.c image.c job.c model.c native.c ocr.c optimizer.c predict.c
  train.c weights.c)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS} ${DLPACK_INCLUDE_DIR})
target_link_libraries(_native PRIVATE proa::vision proa_hub)

set_target_properties(_native proa_cli PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS _native proa proa_vision proa_cli DESTINATION proa)
install(FILES _proa_command.py DESTINATION .)
if(PROA_WHEEL_LIBRARIES)
  install(PROGRAMS ${PROA_WHEEL_LIBRARIES}/libproa-curl.so ${PROA_WHEEL_LIBRARIES}/libproa-tiff.so
    DESTINATION proa)
endif()
