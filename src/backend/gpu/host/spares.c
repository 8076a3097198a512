#include "backend/gpu/host/spares.h"

#include "base/system.h"

#include <string.h>

enum { SMALLEST_STEP = 512, STEPS_IN_A_DOUBLING = 4, LARGEST_BLOCK = 64 << 20 };
enum { MOST_BYTES = 4 * LARGEST_BLOCK };

bool proa_is_too_large_to_keep(size_t size) {
    return size > LARGEST_BLOCK;
}

size_t proa_spare_size(size_t bytes) {
    if (proa_is_too_large_to_keep(bytes)) return bytes;
    size_t step = SMALLEST_STEP;
    while (step * 2 * STEPS_IN_A_DOUBLING < bytes) step *= 2;
    return (size_t)proa_round_up((int64_t)bytes, (int64_t)step);
}

/* With the lock held. */
static void *remove_block(proa_spares *spares, int index) {
    struct proa_spare *block = &spares->blocks[index], taken = *block;
    spares->total -= taken.size;
    memmove(block, block + 1, (size_t)(--spares->count - index) * sizeof *block);
    return taken.memory;
}

/* The newest of a size is the one that the last run had, so its graphs are good again. */
void *proa_spares_take(proa_spares *spares, size_t size) {
    proa_lock();
    int i = spares->count - 1;
    while (i >= 0 && spares->blocks[i].size != size) i--;
    void *memory = i >= 0 ? remove_block(spares, i) : NULL;
    proa_unlock();
    return memory;
}

void *proa_spares_take_oldest(proa_spares *spares) {
    proa_lock();
    void *memory = spares->count ? remove_block(spares, 0) : NULL;
    proa_unlock();
    return memory;
}

bool proa_spares_keep(proa_spares *spares, void *memory, size_t size) {
    proa_lock();
    bool fits = spares->count < PROA_MOST_SPARES && spares->total + size <= MOST_BYTES;
    if (fits) {
        spares->blocks[spares->count++] = (struct proa_spare){memory, size};
        spares->total += size;
    }
    proa_unlock();
    return fits;
}
