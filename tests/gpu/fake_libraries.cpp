// cuBLAS, cuDNN and cuFFT for the test driver. They abort at any breach of NVIDIA's rules, queue
// their work on its lazy streams, and round to TF32 wherever the real ones would be allowed to.
//
// FAKE_LIBRARIES gives them a flaw: they may be "slow", "wrong", "narrow" (always TF32), "broken"
// (no handle or plan can be made) or "refusing" (no work is taken).
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>

#include <algorithm>
#include <atomic>
#include <complex>
#include <cstdio>
#include <cstring>
#include <functional>
#include <mutex>
#include <set>
#include <unistd.h>
#include <vector>

using work = std::function<void()>;

extern "C" {
int cuDriverGetVersion(int *out);
int fake_gpu_current();
void fake_gpu_queue(cudaStream_t on, const work &next);
void *fake_gpu_follow(const void *at, size_t size, int device);
}

#define REQUIRE(condition, rule)                                                                   \
    ((condition) ? (void)0 : (fprintf(stderr, "test library: %s: %s\n", __func__, rule), abort()))

static std::mutex mutex;
static auto &sizes = *new std::set<std::vector<long>>;
static std::atomic<long> calls, live_objects;

static bool is(const char *flaw) {
    const char *given = getenv("FAKE_LIBRARIES");
    return given && !strcmp(given, flaw);
}

// The real libraries search or load code for each size that they have not met.
static void meet(std::vector<long> size) {
    std::lock_guard lock(mutex);
    sizes.insert(size);
}

static float to_tf32(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof x);
    bits = (bits + 0x1000) & ~0x1FFFu;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// A handle or a plan.
struct session {
    int device = fake_gpu_current();
    cudaStream_t stream = nullptr;
    void *workspace = nullptr;
    size_t workspace_size = 0;
    std::atomic<bool> is_claimed{false};

    session() {
        REQUIRE(device >= 0, "no context is current");
    }
    void set_stream(cudaStream_t on) {
        REQUIRE(!is_claimed.exchange(true), "two threads use it at once");
        stream = on;
        usleep(50); // to give another thread its chance
    }
    bool refuses() {
        REQUIRE(is_claimed.exchange(false), "the stream may be that of another call");
        REQUIRE(device == fake_gpu_current(), "it is of another context than the current one");
        return is("refusing");
    }
    void queue(work next) {
        calls++;
        fake_gpu_queue(stream, [=, at = workspace, size = workspace_size, device = device] {
            if (size) memset(fake_gpu_follow(at, size, device), 0xFF, std::min<size_t>(size, 4096));
            for (int turns = is("slow") ? 400 : 1; turns--;) next();
        });
    }
};

template <class T> static T *follow(const T *at, long count, int device) {
    REQUIRE((uintptr_t)at % sizeof(T) == 0, "the address is not aligned to its elements");
    return (T *)fake_gpu_follow(at, count * sizeof(T), device);
}

static std::vector<float> fetch(const float *at, long count, int device, bool may_narrow) {
    const float *from = follow(at, count, device);
    std::vector<float> all(from, from + count);
    if (may_narrow || is("narrow"))
        for (float &x : all) x = to_tf32(x);
    return all;
}

// ---- cuBLAS ----

struct cublasContext : session {
    cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

cublasStatus_t cublasCreate(cublasHandle_t *out) {
    if (is("broken")) return CUBLAS_STATUS_NOT_INITIALIZED;
    *out = new cublasContext;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t h, cudaStream_t on) {
    h->set_stream(on);
    h->workspace = nullptr;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t h, void *at, size_t size) {
    REQUIRE((uintptr_t)at % 256 == 0, "the workspace is not aligned to 256 bytes");
    h->workspace = at, h->workspace_size = size;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t h, cublasMath_t math) {
    h->math = math;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm(cublasHandle_t h, cublasOperation_t a_form, cublasOperation_t b_form,
                           int m, int n, int k, const float *alpha, const float *a, int lda,
                           const float *b, int ldb, const float *beta, float *c, int ldc) {
    if (h->refuses()) return CUBLAS_STATUS_NOT_SUPPORTED;
    bool is_turned = a_form != CUBLAS_OP_N, may_narrow = h->math == CUBLAS_TF32_TENSOR_OP_MATH;
    REQUIRE(h->workspace, "streams that share a handle need workspaces of their own");
    REQUIRE(b_form == CUBLAS_OP_N && *alpha == 1 && *beta == 0, "this form is not modelled");
    REQUIRE(m > 0 && n > 0 && k > 0, "a matrix is empty");
    REQUIRE(lda >= (is_turned ? k : m) && ldb >= k && ldc >= m, "a leading dimension is too small");
    meet({a_form, m, n, k, lda, ldb, ldc, h->math, long((size_t(a) | size_t(b) | size_t(c)) % 16)});
    h->queue([=, device = h->device] {
        long a_count = is_turned ? (m - 1L) * lda + k : (k - 1L) * lda + m;
        auto left = fetch(a, a_count, device, may_narrow);
        auto right = fetch(b, (n - 1L) * ldb + k, device, may_narrow);
        float *to = follow(c, (n - 1L) * ldc + m, device);
        // This order is fast, so that it wins its trials on a busy machine too.
        long across = is_turned ? lda : 1, along = is_turned ? 1 : lda;
        for (long j = 0; j < n; j++) {
            float *sums = to + j * ldc;
            std::fill_n(sums, m, 0);
            for (long l = 0; l < k; l++)
                for (long i = 0; i < m; i++)
                    sums[i] += left[i * across + l * along] * right[j * ldb + l];
        }
        if (is("wrong")) to[(n - 1L) * ldc] += 1000;
    });
    return CUBLAS_STATUS_SUCCESS;
}

// ---- cuDNN ----

struct cudnnContext : session {};

struct cudnnTensorStruct {
    long n, c, h, w;
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
    long padding[2], stride[2], dilation[2];
    cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

size_t cudnnGetCudartVersion() {
    int version;
    cuDriverGetVersion(&version);
    return version;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *out) {
    if (is("broken")) return CUDNN_STATUS_NOT_INITIALIZED;
    *out = new cudnnContext;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t h, cudaStream_t on) {
    h->set_stream(on);
    return CUDNN_STATUS_SUCCESS;
}

#define DESCRIPTOR(kind)                                                                           \
    cudnnStatus_t cudnnCreate##kind##Descriptor(cudnn##kind##Descriptor_t *out) {                  \
        *out = new cudnn##kind##Struct{}, live_objects++;                                          \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }                                                                                              \
    cudnnStatus_t cudnnDestroy##kind##Descriptor(cudnn##kind##Descriptor_t descriptor) {           \
        delete descriptor, live_objects--;                                                         \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }

DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t d, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
    REQUIRE(format == CUDNN_TENSOR_NHWC && type == CUDNN_DATA_FLOAT, "this form is not modelled");
    REQUIRE(n > 0 && c > 0 && h > 0 && w > 0, "a size is not positive");
    REQUIRE(1.0 * n * c * h * w <= INT32_MAX, "the tensor has over 2 billion elements");
    *d = {n, c, h, w};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t d, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    return cudnnSetTensor4dDescriptor(d, format, type, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t d, int pad_h, int pad_w,
                                              int u, int v, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
    REQUIRE(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT, "it is not modelled");
    REQUIRE(pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0 && dilation_h > 0 && dilation_w > 0,
            "the window makes no sense");
    *d = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, d->math};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t d, cudnnMathType_t math) {
    d->math = math;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t f,
                                                      cudnnConvolutionDescriptor_t d,
                                                      cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t way, size_t *out) {
    auto places = [&](long size, long taps, int i) {
        return 1 + (size + 2 * d->padding[i] - (taps - 1) * d->dilation[i] - 1) / d->stride[i];
    };
    REQUIRE(way <= CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, "it takes no NHWC filters");
    REQUIRE(y->n == x->n && y->c == f->n && x->c == f->c && y->h == places(x->h, f->h, 0) &&
                y->w == places(x->w, f->w, 1),
            "the descriptors do not fit together");
    *out = 4 * y->n * y->h * y->w;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t h, const void *alpha,
                                      cudnnTensorDescriptor_t x_form, const void *images,
                                      cudnnFilterDescriptor_t f_form, const void *filter,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t way, void *workspace, size_t size,
                                      const void *beta, cudnnTensorDescriptor_t y_form,
                                      void *result) {
    if (h->refuses()) return CUDNN_STATUS_NOT_SUPPORTED;
    cudnnGetConvolutionForwardWorkspaceSize(h, x_form, f_form, window, y_form, way,
                                            &h->workspace_size);
    REQUIRE(size >= h->workspace_size && (uintptr_t)workspace % 16 == 0, "a bad workspace");
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0, "this form is not modelled");
    h->workspace = workspace;
    meet({x_form->n, x_form->c, x_form->h, x_form->w, f_form->n, f_form->h, window->math});
    h->queue([=, x = *x_form, f = *f_form, y = *y_form, d = *window, device = h->device] {
        bool may_narrow = d.math != CUDNN_FMA_MATH;
        auto from = fetch((const float *)images, x.n * x.h * x.w * x.c, device, may_narrow);
        auto weights = fetch((const float *)filter, f.n * f.h * f.w * f.c, device, may_narrow);
        float *to = follow((float *)result, y.n * y.h * y.w * y.c, device);
        for (long i = 0; i < y.n * y.h * y.w * y.c; i++) {
            long pixel = i / y.c;
            float sum = 0;
            for (long tap = 0; tap < f.h * f.w; tap++) {
                long row =
                    pixel / y.w % y.h * d.stride[0] + tap / f.w * d.dilation[0] - d.padding[0];
                long column = pixel % y.w * d.stride[1] + tap % f.w * d.dilation[1] - d.padding[1];
                if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
                const float *a = &from[((pixel / y.w / y.h * x.h + row) * x.w + column) * x.c];
                const float *b = &weights[(i % y.c * f.h * f.w + tap) * f.c];
                for (long c = 0; c < x.c; c++) sum += a[c] * b[c];
            }
            to[i] = sum;
        }
    });
    return CUDNN_STATUS_SUCCESS;
}

// ---- cuFFT ----

struct plan : session {
    long length = 0, lines = 0;
    cufftType type;
    bool allocates = true;
};

static plan *plans[4096];
static std::atomic<int> plan_count;

cufftResult cufftCreate(cufftHandle *out) {
    if (is("broken")) return CUFFT_INTERNAL_ERROR;
    plans[ *out = plan_count++] = new plan, live_objects++;
    return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle p) {
    REQUIRE(plans[p] && plans[p]->device == fake_gpu_current(), "this context has no such plan");
    delete plans[p], live_objects--;
    plans[p] = nullptr;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle p, int allocates) {
    REQUIRE(!plans[p]->length, "the plan has been made already");
    plans[p]->allocates = allocates;
    return CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany(cufftHandle p, int rank, int *length, int *from, int, int, int *to,
                              int, int, cufftType type, int lines, size_t *out_size) {
    REQUIRE(!plans[p]->length, "the plan has been made already");
    REQUIRE(*length > 0 && lines > 0, "the transform is empty");
    REQUIRE(rank == 1 && !from && !to, "this form is not modelled");
    plans[p]->length = *length, plans[p]->lines = lines, plans[p]->type = type;
    *out_size = plans[p]->workspace_size = 8L * *length * lines;
    meet({*length, lines, type});
    return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle p, cudaStream_t on) {
    plans[p]->set_stream(on);
    return CUFFT_SUCCESS;
}

cufftResult cufftSetWorkArea(cufftHandle p, void *at) {
    plans[p]->workspace = at;
    return CUFFT_SUCCESS;
}

// A line that starts with a NaN is all NaN, which saves time over the lines that are to spare.
template <class T>
static cufftResult transform(plan *p, cufftType type, void *x, void *y, int sign) {
    using number = std::complex<T>;
    if (p->refuses()) return CUFFT_EXEC_FAILED;
    REQUIRE(p->length && p->type == type, "the plan is not for this");
    REQUIRE(!p->allocates && p->workspace, "streams that share a plan need their own work areas");
    REQUIRE(x == y, "this form is not modelled");
    p->queue([=, n = p->length, lines = p->lines, device = p->device] {
        std::vector<std::complex<double>> roots(n), given;
        for (long k = 0; k < n; k++) roots[k] = std::polar(1.0, sign * 2 * M_PI * k / n);
        number *line = follow((number *)y, n * lines, device);
        for (number *end = line + n * lines; line < end; line += n) {
            given.assign(line, line + n);
            for (long bin = 0; bin < n; bin++) {
                std::complex<double> sum = given[0];
                for (long k = 1; k < n && sum == sum; k++) sum += given[k] * roots[k * bin % n];
                line[bin] = number(sum);
            }
        }
    });
    return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle p, cufftComplex *x, cufftComplex *y, int sign) {
    return transform<float>(plans[p], CUFFT_C2C, x, y, sign);
}

cufftResult cufftExecZ2Z(cufftHandle p, cufftDoubleComplex *x, cufftDoubleComplex *y, int sign) {
    return transform<double>(plans[p], CUFFT_Z2Z, x, y, sign);
}

// ---- For the tests ----

extern "C" long fake_library_calls() {
    return calls;
}

extern "C" long fake_library_objects() {
    return live_objects;
}

extern "C" long fake_library_sizes() {
    std::lock_guard lock(mutex);
    return sizes.size();
}
