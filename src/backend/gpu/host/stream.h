/* Streams and events as <proa/plugin.h> has them, on a vendor's queues. Streams that wait for each
 * other's events serve one thread at a time, as a context's do. */
#ifndef PROA_BACKEND_GPU_HOST_STREAM_H
#define PROA_BACKEND_GPU_HOST_STREAM_H

#include "backend/gpu/host/vendor.h"

typedef struct proa_stream proa_stream;

/* A zeroed one has never been recorded. */
typedef struct proa_event {
    void *handle;
    proa_stream *stream; /* of its latest record */
} proa_event;

proa_code proa_stream_create(proa_chip *chip, proa_stream **out_stream, proa_error *error);
void proa_stream_destroy(proa_stream *stream);
void *proa_stream_queue(const proa_stream *stream);

proa_code proa_stream_copy(proa_stream *stream, proa_direction direction, void *to,
                           const void *from, size_t bytes, proa_error *error);
proa_code proa_stream_launch(proa_stream *stream, void *kernel, const proa_gpu_call *call,
                             proa_error *error);
proa_code proa_stream_record(proa_stream *stream, proa_event *event, proa_error *error);
proa_code proa_stream_wait(proa_stream *stream, const proa_event *event, proa_error *error);
proa_code proa_stream_synchronize(proa_stream *stream, proa_error *error);

#endif
