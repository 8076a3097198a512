// An NCCL for fake_driver.cpp's devices, whose wire is MPI. Its work is done only when the stream
// comes to it, and it aborts at any breach of NCCL's rules.
//
// With FAKE_NCCL=hangs that work waits until the communicator is aborted, and with FAKE_NCCL=fails
// it also reports an error.
#define OMPI_SKIP_MPICXX
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <functional>
#include <mpi.h>
#include <string>
#include <unistd.h>
#include <vector>

#define REQUIRE(condition, rule)                                                                   \
    ((condition) ? (void)0 : (fprintf(stderr, "test NCCL: %s: %s\n", __func__, rule), abort()))

extern "C" {
void fake_gpu_queue(CUstream on, const std::function<void()> &next);
void *fake_gpu_follow(const void *at, size_t size, int device);
int fake_gpu_current();
}

// As nccl.h numbers them.
enum { UINT8 = 1, INT32 = 2, INT64 = 4, FLOAT16 = 6, FLOAT32 = 7, FLOAT64 = 8, BFLOAT16 = 9 };
enum { SUM, PROD, MAX, MIN };
enum { SUCCESS = 0, INVALID_USAGE = 5, REMOTE_ERROR = 6 };
static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};

struct unique_id {
    char text[128];
};

struct communicator {
    MPI_Comm wire;
    int size, rank, device;
    std::atomic<int> status;
    std::atomic<bool> is_gone;
};

struct bfloat16 {
    uint16_t bits;
    operator float() const {
        uint32_t word = uint32_t(bits) << 16;
        float x;
        return memcpy(&x, &word, sizeof x), x;
    }
    bfloat16(float x) {
        uint32_t word;
        memcpy(&word, &x, sizeof x);
        bits = (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    }
};

using bytes = std::vector<char>;

// Element `first + i` of each rank's `all.size() / ranks` bytes, combined into element i.
template <class T, class Wide = T>
static void combine(const bytes &all, int ranks, size_t first, size_t count, int op, void *to) {
    const T *parts = (const T *)all.data() + first;
    for (size_t i = 0; i < count; i++) {
        Wide x = parts[i];
        for (int rank = 1; rank < ranks; rank++) {
            Wide y = parts[rank * (all.size() / ranks / sizeof(T)) + i];
            x = op == SUM    ? x + y
                : op == PROD ? x * y
                : op == MAX  ? std::max(x, y)
                             : std::min(x, y);
        }
        ((T *)to)[i] = T(x);
    }
}

// `finish` gets what all the ranks sent, end to end, and where the result goes.
static int queue(communicator *c, CUstream on, const void *from, size_t sent, void *to,
                 size_t received, std::function<void(const bytes &, void *)> finish) {
    REQUIRE(!c->is_gone, "the communicator has been freed");
    REQUIRE(fake_gpu_current() == c->device, "the communicator's device is not current");
    fake_gpu_queue(on, [=] {
        if (const char *fault = getenv("FAKE_NCCL")) {
            if (fault == std::string("fails")) c->status = REMOTE_ERROR;
            while (!c->is_gone) usleep(1000);
            return;
        }
        bytes all(sent * c->size);
        MPI_Allgather(fake_gpu_follow(from, sent, c->device), sent, MPI_BYTE, all.data(), sent,
                      MPI_BYTE, c->wire);
        finish(all, fake_gpu_follow(to, received, c->device));
    });
    return SUCCESS;
}

static int reduce(const void *from, void *to, size_t count, int type, int op, communicator *c,
                  CUstream on, bool scatters) {
    REQUIRE(op >= SUM && op <= MIN && type != UINT8, "the op or the type is not modelled");
    auto function = type == INT32      ? combine<int32_t>
                    : type == INT64    ? combine<int64_t>
                    : type == FLOAT16  ? combine<_Float16, float>
                    : type == BFLOAT16 ? combine<bfloat16, float>
                    : type == FLOAT32  ? combine<float>
                                       : combine<double>;
    size_t part = count * sizes[type];
    return queue(c, on, from, scatters ? part * c->size : part, to, part,
                 [=](const bytes &all, void *out) {
                     function(all, c->size, scatters ? c->rank * count : 0, count, op, out);
                 });
}

extern "C" {

const char *ncclGetErrorString(int status) {
    return status == REMOTE_ERROR ? "the test's remote error" : "the test's invalid usage";
}

int ncclGetUniqueId(unique_id *out) {
    memset(out, 'u', sizeof *out);
    return SUCCESS;
}

int ncclCommInitRank(communicator **out, int size, unique_id id, int rank) {
    REQUIRE(std::string(id.text, sizeof id) == std::string(sizeof id, 'u'), "the id is another");
    REQUIRE(fake_gpu_current() >= 0, "no device is current");
    auto *c = *out = new communicator{{}, size, rank, fake_gpu_current()};
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &c->wire);
    std::vector<int> devices(size);
    MPI_Allgather(&c->device, 1, MPI_INT, devices.data(), 1, MPI_INT, c->wire);
    return std::count(devices.begin(), devices.end(), c->device) > 1 ? INVALID_USAGE : SUCCESS;
}

int ncclCommDestroy(communicator *c) {
    REQUIRE(!c->is_gone.exchange(true), "the communicator has been freed");
    return SUCCESS;
}

int ncclCommAbort(communicator *c) {
    return ncclCommDestroy(c);
}

int ncclCommGetAsyncError(communicator *c, int *out) {
    REQUIRE(!c->is_gone, "the communicator has been freed");
    *out = c->status;
    return SUCCESS;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, communicator *c,
                  CUstream on) {
    return reduce(from, to, count, type, op, c, on, false);
}

int ncclReduceScatter(const void *from, void *to, size_t count, int type, int op, communicator *c,
                      CUstream on) {
    return reduce(from, to, count, type, op, c, on, true);
}

int ncclAllGather(const void *from, void *to, size_t count, int type, communicator *c,
                  CUstream on) {
    size_t part = count * sizes[type];
    return queue(c, on, from, part, to, part * c->size,
                 [](const bytes &all, void *out) { memcpy(out, all.data(), all.size()); });
}

int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, communicator *c,
                  CUstream on) {
    size_t part = count * sizes[type];
    return queue(c, on, from, part, to, part,
                 [=](const bytes &all, void *out) { memcpy(out, &all[root * part], part); });
}
}
