/* As much of cuBLAS, cuDNN, cuFFT and CLBlast as proa uses. Every handle and device address is a
 * plain pointer here. The tests compare all of this with the libraries' headers. */
#ifndef PROA_BACKEND_GPU_LIBRARIES_API_H
#define PROA_BACKEND_GPU_LIBRARIES_API_H

#include <stddef.h>

/* The result, our name, the symbol, and the parameters. An int is a status, and 0 is success. */
#define PROA_CUBLAS_FUNCTIONS(X)                                                                   \
    X(int, create, cublasCreate_v2, void **)                                                       \
    X(int, set_stream, cublasSetStream_v2, void *, void *)                                         \
    X(int, set_workspace, cublasSetWorkspace_v2, void *, void *, size_t)                           \
    X(int, set_math, cublasSetMathMode, void *, int)                                               \
    X(int, multiply, cublasSgemm_v2, void *, int, int, int, int, int, const float *, const void *, \
      int, const void *, int, const float *, void *, int)

#define PROA_CUDNN_FUNCTIONS(X)                                                                    \
    X(int, create, cudnnCreate, void **)                                                           \
    X(size_t, get_cuda_version, cudnnGetCudartVersion, void)                                       \
    X(int, set_stream, cudnnSetStream, void *, void *)                                             \
    X(int, create_tensor, cudnnCreateTensorDescriptor, void **)                                    \
    X(int, set_tensor, cudnnSetTensor4dDescriptor, void *, int, int, int, int, int, int)           \
    X(int, destroy_tensor, cudnnDestroyTensorDescriptor, void *)                                   \
    X(int, create_filter, cudnnCreateFilterDescriptor, void **)                                    \
    X(int, set_filter, cudnnSetFilter4dDescriptor, void *, int, int, int, int, int, int)           \
    X(int, destroy_filter, cudnnDestroyFilterDescriptor, void *)                                   \
    X(int, create_window, cudnnCreateConvolutionDescriptor, void **)                               \
    X(int, set_window, cudnnSetConvolution2dDescriptor, void *, int, int, int, int, int, int, int, \
      int)                                                                                         \
    X(int, set_math, cudnnSetConvolutionMathType, void *, int)                                     \
    X(int, destroy_window, cudnnDestroyConvolutionDescriptor, void *)                              \
    X(int, measure_workspace, cudnnGetConvolutionForwardWorkspaceSize, void *, void *, void *,     \
      void *, void *, int, size_t *)                                                               \
    X(int, convolve, cudnnConvolutionForward, void *, const void *, void *, const void *, void *,  \
      const void *, void *, int, void *, size_t, const void *, void *, void *)

#define PROA_CUFFT_FUNCTIONS(X)                                                                    \
    X(int, create, cufftCreate, int *)                                                             \
    X(int, let_allocate, cufftSetAutoAllocation, int, int)                                         \
    X(int, make_plan, cufftMakePlanMany, int, int, int *, int *, int, int, int *, int, int, int,   \
      int, size_t *)                                                                               \
    X(int, set_stream, cufftSetStream, int, void *)                                                \
    X(int, set_workspace, cufftSetWorkArea, int, void *)                                           \
    X(int, transform_singles, cufftExecC2C, int, void *, void *, int)                              \
    X(int, transform_doubles, cufftExecZ2Z, int, void *, void *, int)                              \
    X(int, destroy, cufftDestroy, int)

#define PROA_CLBLAST_FUNCTIONS(X)                                                                  \
    X(int, multiply, CLBlastSgemm, int, int, int, size_t, size_t, size_t, float, void *, size_t,   \
      size_t, void *, size_t, size_t, float, void *, size_t, size_t, void **, void **)

/* Each is known here by its own name, after PROA_. */
#define PROA_NVIDIA_CONSTANTS(X)                                                                   \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(CUBLAS_PEDANTIC_MATH, 2)                                                                     \
    X(CUBLAS_TF32_TENSOR_OP_MATH, 3)                                                               \
    X(CUDNN_DATA_FLOAT, 0)                                                                         \
    X(CUDNN_TENSOR_NHWC, 1)                                                                        \
    X(CUDNN_CROSS_CORRELATION, 1)                                                                  \
    X(CUDNN_DEFAULT_MATH, 0)                                                                       \
    X(CUDNN_FMA_MATH, 3)                                                                           \
    X(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1)                                         \
    X(CUFFT_FORWARD, -1)                                                                           \
    X(CUFFT_INVERSE, 1)                                                                            \
    X(CUFFT_C2C, 0x29)                                                                             \
    X(CUFFT_Z2Z, 0x69)

#define PROA_CLBLAST_CONSTANTS(X)                                                                  \
    X(CLBlastLayoutRowMajor, 101)                                                                  \
    X(CLBlastTransposeNo, 111)                                                                     \
    X(CLBlastTransposeYes, 112)

#define PROA_LIBRARY_CONSTANT(name, value) PROA_##name = (value),
enum { PROA_NVIDIA_CONSTANTS(PROA_LIBRARY_CONSTANT) PROA_CLBLAST_CONSTANTS(PROA_LIBRARY_CONSTANT) };

#endif
