// A CUDA driver, or with -DHIP a HIP runtime, of two devices. It aborts at any breach of the
// vendor's rules, and runs the kernels that fake_rtc.cpp has compiled.
//
// Streams are as lazy as the rules allow: work is done only once the host waits for it, so a
// missing wait or memory that is reused too soon gives a wrong result every time.
#include "fibers.hpp"
#include "vendor.hpp"

#include <cstdio>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unistd.h>
#include <utility>
#include <vector>

using status = EITHER(CUresult, hipError_t);
using address = EITHER(CUdeviceptr, hipDeviceptr_t);
using stream_handle = EITHER(CUstream, hipStream_t);
using event_handle = EITHER(CUevent, hipEvent_t);
using module_handle = EITHER(CUmodule, hipModule_t);
using function_handle = EITHER(CUfunction, hipFunction_t);
using work = std::function<void()>;

#define REQUIRE(condition, rule)                                                                   \
    ((condition) ? (void)0 : (fprintf(stderr, "test driver: %s: %s\n", __func__, rule), abort()))

static const status ok = status(0), out_of_memory = status(2);
enum { DEVICES = 2 };

static long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

// ---- What a call needs ----

static std::recursive_mutex mutex;
static pid_t started_by;
static thread_local int current = EITHER(-1, 0);

// These outlive static destructors, as a real driver's state does.
static auto &counts = *new std::map<std::string, long>;
static struct {
    char function[64];
    long calls_left;
    int status;
} planned;

// As from ROCm 7 on, only hipGetLastError clears it.
static thread_local status last_error;

static status noted(status outcome) {
    return outcome ? last_error = outcome : outcome;
}

static status begin_call(const char *function) {
    REQUIRE(started_by, "the driver has not been initialised");
    REQUIRE(started_by == getpid(), "the child of a fork may not use the driver");
    counts[function]++;
    bool fails = !strcmp(function, planned.function) && !planned.calls_left--;
    return noted(status(fails ? planned.status : 0));
}

#define CALL                                                                                       \
    std::lock_guard lock(mutex);                                                                   \
    if (status failure = begin_call(__func__)) return failure

#define CALL_IN_CONTEXT                                                                            \
    CALL;                                                                                          \
    REQUIRE(current >= 0, "no context is current")

// ---- Objects, each of which belongs to a device ----

struct object {
    int device = current;
    virtual ~object() = default;
};

static auto &objects = *new std::map<const void *, std::shared_ptr<object>>;

template <class T, class Handle> static T &make(Handle *out, const char *kind) {
    auto made = std::make_shared<T>();
    objects[ *out = (Handle)made.get()] = made;
    counts[kind]++;
    return *made;
}

template <class T> static std::shared_ptr<T> find(const void *handle) {
    auto found = objects.count(handle) ? std::dynamic_pointer_cast<T>(objects[handle]) : nullptr;
    REQUIRE(found, "the handle is not of a live object of this kind");
    REQUIRE(found->device == current, "the object is of another context than the current one");
    return found;
}

template <class T> static status destroy(const void *handle, const char *kind) {
    find<T>(handle);
    objects.erase(handle);
    counts[kind]--;
    return ok;
}

struct stream : object {
    std::deque<work> queue;
    long queued = 0, done = 0;

    void add(work next) {
        queue.push_back(next);
        queued++;
    }
    void run_until(long end) {
        for (; done < end; done++, queue.pop_front()) queue.front()();
    }
};

struct event : object {
    std::shared_ptr<stream> on;
    long position;

    work waiter() const {
        return [on = on, position = position] {
            if (on) on->run_until(position);
        };
    }
};

struct module : object {
    void *library;
    const void *image; // HIP goes on pointing into it
    std::string copy;
};

struct function : object {
    const compiled_kernel *kernel;
    std::weak_ptr<module> from;
};

// ---- Memory ----

// A device's address has a high bit set, so the host cannot follow it.
static const uintptr_t DEVICE_BIT = uintptr_t(1) << 55;

struct block {
    size_t size;
    int device;
};

static auto &device_blocks = *new std::map<uintptr_t, block>;
static auto &pinned_blocks = *new std::map<uintptr_t, block>;

static const block *block_with(const std::map<uintptr_t, block> &blocks, uintptr_t at,
                               size_t size) {
    auto after = blocks.upper_bound(at);
    if (after == blocks.begin()) return nullptr;
    auto &[start, found] = *std::prev(after);
    return at + size <= start + found.size ? &found : nullptr;
}

static char *follow(uintptr_t at, size_t size, int device) {
    const block *found = block_with(device_blocks, at, size);
    REQUIRE(found, "the range is not within one live allocation");
    REQUIRE(found->device == device, "the memory is another device's");
    return (char *)(at ^ DEVICE_BIT);
}

static uintptr_t allocate(size_t size) {
    REQUIRE(size, "nothing is asked for");
    void *memory;
    REQUIRE(!posix_memalign(&memory, 256, size), "the host has no room");
    return (uintptr_t)memset(memory, 0xFF, size);
}

status EITHER(cuMemAlloc, hipMalloc)(address *out, size_t size) {
    CALL_IN_CONTEXT;
    if (counts["bytes"] + size > (size_t)setting("FAKE_GPU_MEGABYTES", 4096) << 20)
        return noted(out_of_memory);
    uintptr_t at = allocate(size) | DEVICE_BIT;
    device_blocks[at] = {size, current};
    counts["bytes"] += size;
    *out = (address)at;
    return ok;
}

status EITHER(cuMemFree, hipFree)(address at) {
    CALL_IN_CONTEXT;
    REQUIRE(device_blocks.count((uintptr_t)at), "this is not an allocation");
    free(follow((uintptr_t)at, 1, current));
    counts["bytes"] -= device_blocks.extract((uintptr_t)at).mapped().size;
    return ok;
}

status EITHER(cuMemHostAlloc, hipHostMalloc)(void **out, size_t size, unsigned flags) {
    CALL_IN_CONTEXT;
    REQUIRE(!flags, "flags are not modelled");
    *out = (void *)allocate(size);
    pinned_blocks[(uintptr_t)*out] = {size, current};
    counts["pinned"]++;
    return ok;
}

status EITHER(cuMemFreeHost, hipHostFree)(void *memory) {
    CALL_IN_CONTEXT;
    REQUIRE(pinned_blocks.erase((uintptr_t)memory), "this is not pinned memory");
    free(memory);
    counts["pinned"]--;
    return ok;
}

enum side { HOST, DEVICE };

static status copy(side to_side, uintptr_t to, side from_side, uintptr_t from, size_t size,
                   stream_handle handle) {
    auto on = find<stream>(handle);
    bool is_pinned = block_with(pinned_blocks, to_side == HOST ? to : from, size);
    auto reach = [=, device = current](side where, uintptr_t at) {
        if (where == DEVICE) return follow(at, size, device);
        REQUIRE(!(at & DEVICE_BIT), "a device's address is given as the host's");
        REQUIRE(!is_pinned || block_with(pinned_blocks, at, size), "pinned memory was freed early");
        return (char *)at;
    };
    REQUIRE(to + size <= from || from + size <= to, "the ranges overlap");
    reach(to_side, to), reach(from_side, from);
    on->add([=] { memcpy(reach(to_side, to), reach(from_side, from), size); });
    if (to_side != from_side) counts[is_pinned ? "pinned copies" : "pageable copies"]++;
    return ok;
}

status EITHER(cuMemcpyHtoDAsync, hipMemcpyHtoDAsync)(address to, EITHER(const, ) void *from,
                                                     size_t size, stream_handle on) {
    CALL_IN_CONTEXT;
    return copy(DEVICE, (uintptr_t)to, HOST, (uintptr_t)from, size, on);
}

status EITHER(cuMemcpyDtoHAsync, hipMemcpyDtoHAsync)(void *to, address from, size_t size,
                                                     stream_handle on) {
    CALL_IN_CONTEXT;
    return copy(HOST, (uintptr_t)to, DEVICE, (uintptr_t)from, size, on);
}

status EITHER(cuMemcpyDtoDAsync, hipMemcpyDtoDAsync)(address to, address from, size_t size,
                                                     stream_handle on) {
    CALL_IN_CONTEXT;
    return copy(DEVICE, (uintptr_t)to, DEVICE, (uintptr_t)from, size, on);
}

// ---- Streams and events ----

status EITHER(cuStreamCreate, hipStreamCreateWithFlags)(stream_handle *out, unsigned flags) {
    CALL_IN_CONTEXT;
    REQUIRE(flags == EITHER(CU_STREAM_NON_BLOCKING, hipStreamNonBlocking),
            "the stream would wait for other libraries' default stream");
    make<stream>(out, "streams");
    return ok;
}

status EITHER(cuStreamDestroy, hipStreamDestroy)(stream_handle handle) {
    CALL_IN_CONTEXT;
    REQUIRE(find<stream>(handle)->queue.empty(), "work is left whose memory nothing keeps");
    return destroy<stream>(handle, "streams");
}

// A wait that is planned to fail has still waited, as when a kernel faults.
#define WAIT(waiting)                                                                              \
    std::lock_guard lock(mutex);                                                                   \
    status outcome = begin_call(__func__);                                                         \
    waiting;                                                                                       \
    return outcome

static void finish(const std::shared_ptr<stream> &on) {
    if (on && on->device == current) on->run_until(on->queued);
}

status EITHER(cuStreamSynchronize, hipStreamSynchronize)(stream_handle handle) {
    WAIT(finish(find<stream>(handle)));
}

status EITHER(cuCtxSynchronize, hipDeviceSynchronize)() {
    WAIT(for (auto &each : objects) finish(std::dynamic_pointer_cast<stream>(each.second)));
}

status EITHER(cuEventSynchronize, hipEventSynchronize)(event_handle handle) {
    WAIT(find<event>(handle)->waiter()());
}

status EITHER(cuEventCreate, hipEventCreateWithFlags)(event_handle *out, unsigned flags) {
    CALL_IN_CONTEXT;
    REQUIRE(flags == EITHER(CU_EVENT_DISABLE_TIMING, hipEventDisableTiming), "timing is slow");
    make<event>(out, "events");
    return ok;
}

status EITHER(cuEventDestroy, hipEventDestroy)(event_handle handle) {
    CALL_IN_CONTEXT;
    return destroy<event>(handle, "events");
}

status EITHER(cuEventRecord, hipEventRecord)(event_handle handle, stream_handle on) {
    CALL_IN_CONTEXT;
    auto mark = find<event>(handle);
    mark->on = find<stream>(on);
    mark->position = mark->on->queued;
    return ok;
}

status EITHER(cuStreamWaitEvent, hipStreamWaitEvent)(stream_handle on, event_handle handle,
                                                     unsigned flags) {
    CALL_IN_CONTEXT;
    REQUIRE(!flags, "flags must be 0");
    find<stream>(on)->add(find<event>(handle)->waiter());
    return ok;
}

// ---- Kernels ----

status EITHER(cuModuleLoadData, hipModuleLoadData)(module_handle *out, const void *image) {
    CALL_IN_CONTEXT;
    size_t size;
    memcpy(&size, image, sizeof size);
    char path[] = "/tmp/module-XXXXXX";
    int file = mkstemp(path);
    REQUIRE(write(file, (const char *)image + sizeof size, size) == (ssize_t)size, "no room");
    close(file);
    void *library = dlopen(path, RTLD_NOW);
    unlink(path);
    REQUIRE(library, dlerror());
    module &made = make<module>(out, "modules");
    made.library = library;
    made.image = image;
    made.copy.assign((const char *)image, sizeof size + size);
    return ok;
}

status EITHER(cuModuleUnload, hipModuleUnload)(module_handle handle) {
    CALL_IN_CONTEXT;
    auto loaded = find<module>(handle);
    REQUIRE(EITHER(true, !memcmp(loaded->image, loaded->copy.data(), loaded->copy.size())),
            "the image was freed before its module");
    dlclose(loaded->library);
    return destroy<module>(handle, "modules");
}

status EITHER(cuModuleGetFunction, hipModuleGetFunction)(function_handle *out, module_handle handle,
                                                         const char *name) {
    CALL_IN_CONTEXT;
    auto from = find<module>(handle);
    void *symbol = dlsym(from->library, (std::string("exported_") + name).c_str());
    REQUIRE(symbol, "the module has no such entry point");
    function &made = make<function>(out, "functions");
    made.kernel = (const compiled_kernel *)symbol;
    made.from = from;
    return ok;
}

// The arguments are copied now, and the addresses among them must be live when the kernel runs.
static work prepare(function_handle handle, index3 grid, index3 block, unsigned shared,
                    void **arguments, void **extra) {
    auto entry = find<function>(handle);
    REQUIRE(!entry->from.expired(), "the function's module has been unloaded");
    const compiled_kernel *kernel = entry->kernel;
    REQUIRE(grid.x && grid.y && grid.z, "the grid is empty");
    REQUIRE(grid.x < 1u << 31 && grid.y <= 65535 && grid.z <= 65535, "the grid is too large");
    REQUIRE(EITHER(true, uint64_t(grid.x) * block.x < uint64_t(1) << 32), "too many threads");
    REQUIRE(block.x == (unsigned)kernel->most_threads && block.x <= 1024 && block.y * block.z == 1,
            "the block is not that of the kernel's launch bounds");
    REQUIRE(block.x % fibers::WARP == 0, "only whole warps are modelled");
    REQUIRE(arguments && !extra && !shared, "only plain arguments are modelled");
    REQUIRE(kernel->parameter_count * 8 <= 4096, "the parameters are too large");
    std::vector<uint64_t> values(kernel->parameter_count);
    for (size_t i = 0; i < values.size(); i++)
        memcpy(&values[i], arguments[i], kernel->parameters[i].size);
    return [=] {
        REQUIRE(!entry->from.expired(), "a module was unloaded before its kernel ran");
        std::vector<uint64_t> own = values;
        std::vector<void *> places;
        for (size_t i = 0; i < own.size(); i++) {
            if (kernel->parameters[i].is_pointer)
                own[i] = (uintptr_t)follow(own[i], 0, entry->device);
            places.push_back(&own[i]);
        }
        counts["kernels run"]++;
        REQUIRE(fibers::run_grid(kernel, places.data(), grid, block.x),
                "some threads of a block miss a barrier");
    };
}

status EITHER(cuLaunchKernel, hipModuleLaunchKernel)(function_handle entry, unsigned grid_x,
                                                     unsigned grid_y, unsigned grid_z, unsigned x,
                                                     unsigned y, unsigned z, unsigned shared,
                                                     stream_handle on, void **arguments,
                                                     void **extra) {
    CALL_IN_CONTEXT;
    find<stream>(on)->add(
        prepare(entry, {grid_x, grid_y, grid_z}, {x, y, z}, shared, arguments, extra));
    return ok;
}

// ---- Devices ----

status EITHER(cuInit, hipInit)(unsigned flags) {
    std::lock_guard lock(mutex);
    REQUIRE(!flags, "flags must be 0");
    if (started_by && started_by != getpid()) return status(3);
    if (status failure = status(setting("FAKE_GPU_INIT_STATUS", 0))) return failure;
    started_by = getpid();
    return ok;
}

status EITHER(cuDeviceGetCount, hipGetDeviceCount)(int *out) {
    CALL;
    *out = DEVICES;
    return ok;
}

status EITHER(cuDeviceGet, hipDeviceGet)(int *out, int ordinal) {
    CALL;
    REQUIRE(ordinal >= 0 && ordinal < DEVICES, "there is no such device");
    *out = ordinal;
    return ok;
}

status EITHER(cuDeviceGetName, hipDeviceGetName)(char *out, int room, int device) {
    CALL;
    snprintf(out, room, "Test GPU %d", device);
    return ok;
}

status EITHER(cuDeviceGetAttribute,
              hipDeviceGetAttribute)(int *out,
                                     EITHER(CUdevice_attribute, hipDeviceAttribute_t) attribute,
                                     [[maybe_unused]] int device) {
    CALL;
    switch (attribute) {
#define ATTRIBUTE(cuda, hip, value)                                                                \
    case EITHER(CU_DEVICE_ATTRIBUTE_##cuda, hipDeviceAttribute##hip): *out = (value); return ok;
        ATTRIBUTE(MULTIPROCESSOR_COUNT, MultiprocessorCount, 132)
        ATTRIBUTE(MAX_THREADS_PER_BLOCK, MaxThreadsPerBlock, 1024)
        ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, MaxSharedMemoryPerBlock, EITHER(48, 64) << 10)
        // The second device is newer than any that fake_rtc.cpp knows.
        ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, ComputeCapabilityMajor, device ? 99 : 9)
        ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, ComputeCapabilityMinor, 0)
    default: REQUIRE(false, "the attribute is not modelled");
    }
    return ok;
}

#ifdef HIP

const char *hipGetErrorName(status) {
    return "hipErrorOfTheTest";
}

status hipGetLastError() {
    return std::exchange(last_error, ok);
}

status hipGetDevice(int *out) {
    CALL;
    *out = current;
    return ok;
}

status hipSetDevice(int device) {
    CALL;
    REQUIRE(device >= 0 && device < DEVICES, "there is no such device");
    current = device;
    return ok;
}

status hipGetDeviceProperties(hipDeviceProp_t *out, int) {
    CALL;
    memset(out, '?', sizeof *out);
    strcpy(out->gcnArchName, "gfx90a:sramecc+:xnack-");
    return ok;
}

#else

status cuGetErrorName(status, const char **out) {
    *out = "CUDA_ERROR_OF_THE_TEST";
    return ok;
}

status cuGetErrorString(status, const char **out) {
    *out = "as planned";
    return ok;
}

status cuDriverGetVersion(int *out) {
    *out = CUDA_VERSION;
    return ok;
}

static char contexts[DEVICES]; // whether each has been retained

status cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
    CALL;
    contexts[device] = true;
    *out = (CUcontext)&contexts[device];
    return ok;
}

status cuCtxGetCurrent(CUcontext *out) {
    CALL;
    *out = current < 0 ? nullptr : (CUcontext)&contexts[current];
    return ok;
}

status cuCtxSetCurrent(CUcontext context) {
    CALL;
    current = context ? (char *)context - contexts : -1;
    REQUIRE(!context || (current >= 0 && current < DEVICES && contexts[current]),
            "no such context");
    return ok;
}

status cuLaunchHostFunc(CUstream on, CUhostFn function, void *user) {
    CALL_IN_CONTEXT;
    find<stream>(on)->add([=] { function(user); });
    return ok;
}

// ---- Graphs. Only chains are modelled, so nodes that could run side by side are refused. ----

struct graph : object {
    std::vector<work> nodes;
};

struct instance : object {
    std::vector<work> nodes;
};

status cuGraphCreate(CUgraph *out, unsigned flags) {
    CALL_IN_CONTEXT;
    REQUIRE(!flags, "flags must be 0");
    make<graph>(out, "graphs");
    return ok;
}

status cuGraphDestroy(CUgraph handle) {
    CALL_IN_CONTEXT;
    return destroy<graph>(handle, "graphs");
}

status cuGraphAddKernelNode(CUgraphNode *out, CUgraph handle, const CUgraphNode *after,
                            size_t count, const CUDA_KERNEL_NODE_PARAMS *p) {
    CALL_IN_CONTEXT;
    auto &nodes = find<graph>(handle)->nodes;
    REQUIRE(nodes.empty() ? !count : count == 1 && (size_t)*after == nodes.size(),
            "the node does not come after the one before");
    REQUIRE(!p->kern && !p->ctx, "only plain functions are modelled");
    nodes.push_back(prepare(p->func, {p->gridDimX, p->gridDimY, p->gridDimZ},
                            {p->blockDimX, p->blockDimY, p->blockDimZ}, p->sharedMemBytes,
                            p->kernelParams, p->extra));
    *out = (CUgraphNode)nodes.size();
    return ok;
}

status cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph handle, unsigned long long flags) {
    CALL_IN_CONTEXT;
    REQUIRE(!flags, "flags are not modelled");
    make<instance>(out, "instances").nodes = find<graph>(handle)->nodes;
    return ok;
}

status cuGraphExecDestroy(CUgraphExec handle) {
    CALL_IN_CONTEXT;
    return destroy<instance>(handle, "instances");
}

status cuGraphLaunch(CUgraphExec handle, CUstream on) {
    CALL_IN_CONTEXT;
    for (const work &node : find<instance>(handle)->nodes) find<stream>(on)->add(node);
    return ok;
}

#endif

// ---- For the tests ----

// The calls of a function, by its symbol; or how many objects of a kind are live.
extern "C" long fake_gpu_count(const char *name) {
    std::lock_guard lock(mutex);
    return counts[name];
}

// Has one call of a function fail, after so many that succeed.
extern "C" void fake_gpu_fail(const char *function, long after, int with) {
    std::lock_guard lock(mutex);
    snprintf(planned.function, sizeof planned.function, "%s", function);
    planned.calls_left = after;
    planned.status = with;
}

// For the mocks of libraries: queues their work, and gives it the host's view of device memory.
extern "C" void fake_gpu_queue(stream_handle on, const work &next) {
    std::lock_guard lock(mutex);
    find<stream>(on)->add(next);
}

extern "C" void *fake_gpu_follow(const void *at, size_t size, int device) {
    std::lock_guard lock(mutex);
    return follow((uintptr_t)at, size, device);
}

extern "C" int fake_gpu_current() {
    return current;
}

// As another library would: queues a copy between two arrays on device 0, on any stream of that
// device, or on a new one if that is NULL.
extern "C" void fake_gpu_queue_copy(address to, address from, size_t size, stream_handle on) {
    static stream_handle own;
    std::lock_guard lock(mutex);
    int before = std::exchange(current, 0);
    if (!on && !own) make<stream>(&own, "foreign streams");
    (void)copy(DEVICE, (uintptr_t)to, DEVICE, (uintptr_t)from, size, on ? on : own);
    current = before;
}
