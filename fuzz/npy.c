/* A .npy file, as the command reads it. What it takes must come back the same once written. */
#include "fuzz.h"

#include "npy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    proa_tensor first, second = {0};
    size_t bytes;
    fuzz_write("in.npy", data, size);
    if (!npy_read("in.npy", &first)) {
        fuzz_require(!proa_tensor_bytes(&first, &bytes, NULL) && bytes <= size, "too much data");
        fuzz_require(!npy_write("out.npy", &first) && !npy_read("out.npy", &second) &&
                         first.dtype == second.dtype && first.rank == second.rank &&
                         !memcmp(first.shape, second.shape, sizeof first.shape) &&
                         !memcmp(first.data, second.data, bytes),
                     "it came back changed");
    }
    free(first.data);
    free(second.data);
    return 0;
}
