#include "backend/gpu/host/vendor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Opening a device takes too long for the process's own lock. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static proa_chip *chips;
static atomic_bool is_started;
static bool is_forked;

static void note_fork(void) {
    is_forked = is_started;
    pthread_mutex_init(&opening, NULL);
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

bool proa_is_forked(void) {
    return is_forked;
}

proa_code proa_refuse_forked(proa_error *error) {
    return proa_fail(error, PROA_DEVICE_ERROR,
                     "a GPU cannot be used in the child of a fork once its parent has used or "
                     "listed one; start a new process instead, as with Python's 'spawn'");
}

proa_code proa_vendor_status(const proa_chip *chip, int status, const char *doing,
                             proa_error *error) {
    if (!status) return PROA_OK;
    chip->vendor->explain(chip, status, error);
    return proa_wrap(error, "%s", doing);
}

proa_code proa_count_chips(const proa_vendor *vendor, int *out_count, proa_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    if (is_forked) return proa_refuse_forked(error);
    pthread_mutex_lock(&opening);
    bool was_started = atomic_exchange(&is_started, true);
    proa_code code = vendor->count(out_count, error);
    if (code) is_started = was_started;
    pthread_mutex_unlock(&opening);
    return code;
}

static proa_code add_chip(const proa_vendor *vendor, int index, proa_chip **out_chip,
                          proa_error *error) {
    proa_chip *chip = calloc(1, vendor->chip_size);
    if (!chip) return proa_fail_memory(error);
    *chip = (proa_chip){vendor, index, .next = chips};
    if (vendor->open(chip, error)) {
        free(chip);
        return error->code;
    }
    *out_chip = chips = chip;
    return PROA_OK;
}

proa_code proa_open_chip(const proa_vendor *vendor, int index, proa_chip **out_chip,
                         proa_error *error) {
    if (is_forked) return proa_refuse_forked(error);
    pthread_mutex_lock(&opening);
    proa_chip *chip = chips;
    while (chip && (chip->vendor != vendor || chip->index != index)) chip = chip->next;
    proa_code code = chip ? PROA_OK : add_chip(vendor, index, &chip, error);
    if (chip && !chip->queue)
        code = PROA_VENDOR(chip, error, "making a stream", create_queue, &chip->queue);
    pthread_mutex_unlock(&opening);
    *out_chip = chip;
    return code;
}

proa_code proa_find_compiler(proa_chip *chip, const proa_compiler **out_compiler,
                             proa_error *error) {
    if (is_forked) return proa_refuse_forked(error);
    pthread_mutex_lock(&opening);
    proa_code code = chip->vendor->find_compiler(chip, out_compiler, error);
    pthread_mutex_unlock(&opening);
    return code;
}

proa_code proa_chip_copy(proa_chip *chip, proa_direction direction, void *to, const void *from,
                         size_t bytes, proa_error *error) {
    PROA_TRY(PROA_VENDOR(chip, error, "copying", copy, chip->queue, direction, to, from, bytes));
    return PROA_VENDOR(chip, error, "copying", finish, chip->queue);
}
