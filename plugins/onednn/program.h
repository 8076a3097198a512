/* A subgraph for one set of shapes: a list of calls, and the memory that they work in. Building
 * keeps the first failure, after which calls do nothing. */
#ifndef PROA_ONEDNN_PROGRAM_H
#define PROA_ONEDNN_PROGRAM_H

#include "network.h"

typedef struct buffer {
    int port;     /* which of the launch's arrays it is, or -1 if it lies in the workspace */
    size_t bytes; /* as its first call writes it */
    size_t offset;
    int first_call, last_call;
    struct buffer *next, *above;
} buffer;

/* What a call reads or writes: a buffer, or else a constant. */
typedef struct argument {
    int role; /* a DNNL_ARG_ number */
    buffer *buffer;
    constant *constant;
    format view;   /* of the constant's original elements, with strides */
    size_t offset; /* in bytes */
} argument;

typedef struct program {
    dnnl_status_t status;
    dnnl_stream_t stream;
    struct call *calls, **calls_end;
    buffer *buffers, **buffers_end; /* in the order of their first calls */
    int call_count;
    size_t workspace;
    struct owned *owned;
} program;

program *program_create(void); /* NULL if memory runs out */
void program_free(program *p);

/* Zeroed memory that is freed with the program. NULL after a failure. */
void *program_own(program *p, size_t count, size_t size);
buffer *add_buffer(program *p, int port);

/* Takes the choice. */
void add_primitive(program *p, dnnl_primitive_desc_t choice, const argument *arguments, int count);

/* Has proa compute a node plainly, from arguments in rows: its operands and then its result. */
void add_reference(program *p, const proa_node *node, const int64_t *dims,
                   const argument *arguments, int count);

/* Lays out the workspace, once every call has been added. */
void program_finish(program *p);

dnnl_status_t program_run(const program *p, const proa_launch *launch);

/* Turns each node into calls. */
void lower(program *p, const network *net, const int64_t *dims);

#endif
