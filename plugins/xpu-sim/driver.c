/* The entry point and the driver. A real device would call its SDK from each function here. */
#include "xpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const proa_host *proa;

/* ---- Addresses ---- */

/* A chip's memory comes from the heap, but its addresses carry the chip's mark in bits that no host
 * address has. Whoever follows one gets a segmentation fault. */
enum { MARK_SHIFT = 53, ALIGNMENT = 64 };
_Static_assert(sizeof(uintptr_t) == 8, "the marks need 64-bit addresses");

static uintptr_t mark_of(const void *device) {
    const proa_traits *chip = device;
    return (uintptr_t)(chip - xpu_chips + 1);
}

static bool is_on(const void *device, const void *address) {
    return (uintptr_t)address >> MARK_SHIFT == mark_of(device);
}

/* Turns a host address into the chip's, and the chip's back. */
static void *translate(const void *device, const void *address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (void *)((uintptr_t)address ^ mark_of(device) << MARK_SHIFT);
}

void *xpu_reach(const void *device, const void *address) {
    return is_on(device, address) ? translate(device, address) : NULL;
}

static size_t aligned(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

size_t xpu_entry_size(const proa_launch *launch) {
    return aligned((size_t)(launch->operand_count + launch->result_count) * sizeof(proa_array));
}

bool xpu_enter(const proa_launch *launch, proa_launch *inside) {
    proa_array *arrays = translate(launch->device, launch->scratch);
    for (int i = 0; i < launch->operand_count + launch->result_count; i++) {
        arrays[i] = launch->operands[i]; /* the results follow the operands */
        if (xpu_count(&arrays[i]) && !is_on(launch->device, arrays[i].data)) {
            proa->fail(launch, PROA_BAD_INPUT, "an array is not in the memory of this xpu-sim");
            return false;
        }
        arrays[i].data = translate(launch->device, arrays[i].data);
    }
    *inside = *launch;
    inside->operands = arrays;
    inside->results = arrays + launch->operand_count;
    inside->scratch = (char *)arrays + xpu_entry_size(launch);
    inside->packed = translate(launch->device, launch->packed);
    return true;
}

/* ---- The driver ---- */

static proa_code count_chips(int *out_count, proa_error *error) {
    (void)error;
    *out_count = XPU_CHIP_COUNT;
    return PROA_OK;
}

/* A chip has no state here, so its traits can stand for it, and there is nothing to close. */
static proa_code open_chip(const proa_open_request *request, void **out_device,
                           const proa_traits **out_traits, proa_error *error) {
    (void)error;
    *out_traits = &xpu_chips[request->index];
    *out_device = (void *)*out_traits;
    return PROA_OK;
}

static void *allocate(void *device, size_t bytes) {
    void *memory;
    return posix_memalign(&memory, ALIGNMENT, bytes) ? NULL : translate(device, memory);
}

static void release(void *device, void *memory, size_t bytes) {
    (void)bytes;
    free(translate(device, memory));
}

/* XPU's copies are synchronous. proa therefore gives no stream, and asks for no event. */
static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    (void)stream;
    bool writes_chip = direction != PROA_TO_HOST, reads_chip = direction != PROA_TO_DEVICE;
    if (is_on(device, to) != writes_chip || is_on(device, from) != reads_chip) {
        snprintf(error->message, sizeof error->message,
                 "a copy was given an address in the wrong memory");
        return PROA_BAD_INPUT;
    }
    memcpy(writes_chip ? translate(device, to) : to, reads_chip ? translate(device, from) : from,
           bytes);
    return PROA_OK;
}

static const proa_driver driver = {.size = sizeof driver,
                                   .name = "xpu-sim",
                                   .count = count_chips,
                                   .open = open_chip,
                                   .allocate = allocate,
                                   .release = release,
                                   .copy = copy,
                                   .collectives = &xpu_collectives};

const proa_plugin *proa_plugin_entry(const proa_host *host) {
    static const proa_driver *const drivers[] = {&driver, NULL};
    static const proa_plugin plugin = {.size = sizeof plugin, .abi = PROA_ABI, .drivers = drivers};
    if (!proa) proa = host;
    return &plugin;
}
