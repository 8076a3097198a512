/* Resumes from a changed checkpoint. The input is a list of edits to a good one, each an offset of
 * two bytes and the eight to put there, and a last part-edit cuts the file short. The checksum is
 * then put right, as anyone who meant harm would. */
#include "training.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { ROOM = 1 << 16, EDIT = 2 + 8, CHECKSUM = 4 };

static size_t make_checkpoint(uint8_t *bytes) {
    static const char rows[] = "a.png\tab\na.png\tb\na.png\ta\na.png\tba\na.png\tbb\n";
    fuzz_write("list.txt", rows, strlen(rows));
    fuzz_require(fuzz_train(3) == PROA_CANCELLED, "the first run did not stop");
    FILE *file = fopen("out/checkpoint", "rb");
    fuzz_require(file, "there is no checkpoint");
    size_t size = fread(bytes, 1, ROOM, file);
    fclose(file);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t good[ROOM], changed[ROOM + EDIT];
    static size_t good_size;
    if (!good_size) good_size = make_checkpoint(good) - CHECKSUM;
    memcpy(changed, good, good_size);
    size_t length = good_size;
    for (size_t at = 0; at + 2 <= size; at += EDIT) {
        size_t offset = (data[at] + 256U * data[at + 1]) % good_size;
        if (at + EDIT <= size)
            memcpy(changed + offset, data + at + 2, EDIT - 2);
        else if (at + 2 == size)
            length = offset;
    }
    uint32_t checksum = (uint32_t)crc32_z(0, changed, length);
    memcpy(changed + length, &checksum, CHECKSUM);
    fuzz_write("out/checkpoint", changed, length + CHECKSUM);
    proa_code code = fuzz_train(INT64_MAX);
    fuzz_require(!code || size >= 2, "a good checkpoint was refused");
    return 0;
}
