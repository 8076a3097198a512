/* Stands in for libFuzzer: gives a target each file that is named, by its absolute path. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_INPUT = 1 << 20, SECONDS_EACH = 60 };

int main(int argc, char **argv) {
    static uint8_t bytes[LARGEST_INPUT];
    LLVMFuzzerTestOneInput(bytes, 0);
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        FILE *file = fopen(argv[i], "rb");
        fuzz_require(file, argv[i]);
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        alarm(SECONDS_EACH);
        LLVMFuzzerTestOneInput(bytes, size);
    }
    return 0;
}
