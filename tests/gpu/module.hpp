// What the test driver and a kernel that it has compiled know of each other.
#pragma once

struct index3 {
    unsigned x, y, z;
};

struct running_thread {
    index3 thread, block;
    void (*meet)(bool whole_block); // waits for the other threads of the block, or of the warp
};

struct compiled_kernel {
    void (*run)(void **arguments);
    const running_thread **current;
    int most_threads, parameter_count;
    struct {
        unsigned size;
        bool is_pointer;
    } parameters[512];
};
