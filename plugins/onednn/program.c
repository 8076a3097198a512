#include "program.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

typedef struct address {
    const buffer *buffer;
    char *fixed; /* if there is no buffer */
    size_t offset;
} address;

/* A primitive with its memory objects, or a node with its arrays. */
typedef struct call {
    struct call *next;
    int count;
    address *addresses;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t *memories;
    const proa_node *node;
    proa_array *arrays;
} call;

typedef struct owned {
    struct owned *next;
    max_align_t bytes[];
} owned;

program *program_create(void) {
    program *p = calloc(1, sizeof *p);
    if (!p) return NULL;
    p->calls_end = &p->calls;
    p->buffers_end = &p->buffers;
    p->status = dnnl_stream_create(&p->stream, cpu, dnnl_stream_default_flags);
    return p;
}

void program_free(program *p) {
    for (const call *c = p->calls; c; c = c->next) {
        dnnl_primitive_destroy(c->primitive);
        for (int i = 0; c->memories && i < c->count; i++)
            dnnl_memory_destroy(c->memories[i].memory);
    }
    for (owned *o = p->owned, *next; o; o = next) {
        next = o->next;
        free(o);
    }
    dnnl_stream_destroy(p->stream);
    free(p);
}

void *program_own(program *p, size_t count, size_t size) {
    if (p->status) return NULL;
    owned *o = calloc(1, sizeof *o + count * size);
    if (!o) {
        p->status = dnnl_out_of_memory;
        return NULL;
    }
    o->next = p->owned;
    p->owned = o;
    return o->bytes;
}

buffer *add_buffer(program *p, int port) {
    buffer *b = program_own(p, 1, sizeof *b);
    if (b) *b = (buffer){port, .first_call = -1};
    return b;
}

/* ---- Calls ---- */

static call *add_call(program *p, int room) {
    call *c = program_own(p, 1, sizeof *c);
    if (!c || !(c->addresses = program_own(p, (size_t)room, sizeof *c->addresses))) return NULL;
    *p->calls_end = c;
    p->calls_end = &c->next;
    p->call_count++;
    return c;
}

/* `wanted` is how the call sees it, or NULL for rows. */
static void add_address(program *p, call *c, const argument *a, descriptor wanted, size_t bytes) {
    buffer *b = a->buffer;
    void *fixed = NULL;
    if (!b && !p->status) p->status = constant_as(a->constant, &a->view, wanted, &fixed);
    c->addresses[c->count++] = (address){b, fixed, a->offset};
    if (!b) return;
    b->last_call = p->call_count;
    if (b->first_call >= 0) return;
    b->first_call = p->call_count;
    b->bytes = bytes;
    *p->buffers_end = b;
    p->buffers_end = &b->next;
}

static void add_memory(program *p, call *c, const_dnnl_primitive_desc_t choice, const argument *a) {
    if (p->status) return;
    descriptor wanted = descriptor_of(choice, a->role);
    c->memories[c->count].arg = a->role;
    p->status = dnnl_memory_create(&c->memories[c->count].memory, wanted, cpu, DNNL_MEMORY_NONE);
    add_address(p, c, a, wanted, dnnl_memory_desc_get_size(wanted));
}

void add_primitive(program *p, dnnl_primitive_desc_t choice, const argument *arguments, int count) {
    call *c = add_call(p, count + 1);
    if (c && (c->memories = program_own(p, (size_t)count + 1, sizeof *c->memories))) {
        p->status = dnnl_primitive_create(&c->primitive, choice);
        for (int i = 0; i < count; i++) add_memory(p, c, choice, &arguments[i]);
        if (dnnl_memory_desc_get_size(descriptor_of(choice, DNNL_ARG_SCRATCHPAD)))
            add_memory(p, c, choice, &(argument){DNNL_ARG_SCRATCHPAD, add_buffer(p, -1)});
    }
    dnnl_primitive_desc_destroy(choice);
}

void add_reference(program *p, const proa_node *node, const int64_t *dims,
                   const argument *arguments, int count) {
    call *c = add_call(p, count);
    if (!c || !(c->arrays = program_own(p, (size_t)count, sizeof *c->arrays))) return;
    c->node = node;
    for (int i = 0; i < count; i++) {
        proa_value_info info = host->value(node, i, dims);
        proa_array *array = &c->arrays[i];
        *array = (proa_array){.dtype = info.dtype, .rank = info.rank};
        int64_t elements = 1;
        for (int axis = info.rank; axis--; elements *= info.shape[axis]) {
            array->shape[axis] = info.shape[axis];
            array->strides[axis] = elements;
        }
        add_address(p, c, &arguments[i], NULL, (size_t)elements * sizeof(float));
    }
}

/* ---- The workspace ---- */

static size_t end_of(const buffer *b) {
    return b->offset + (b->bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Each buffer takes the lowest gap among those that are live, which are listed by their offsets. */
void program_finish(program *p) {
    buffer *lowest = NULL;
    for (buffer *b = p->buffers; b; b = b->next) {
        if (b->port >= 0) continue;
        buffer **link = &lowest;
        while (*link) {
            if ((*link)->last_call < b->first_call) {
                *link = (*link)->above;
            } else if (end_of(b) > (*link)->offset) {
                b->offset = end_of(*link);
                link = &(*link)->above;
            } else {
                break;
            }
        }
        b->above = *link;
        *link = b;
        if (end_of(b) > p->workspace) p->workspace = end_of(b);
    }
}

/* ---- Running ---- */

static void *resolve(const address *a, const proa_launch *launch, char *workspace) {
    const buffer *b = a->buffer;
    char *start = !b            ? a->fixed
                  : b->port < 0 ? workspace + b->offset
                                : launch->operands[b->port].data;
    return a->offset ? start + a->offset : start;
}

static void run_reference(const call *c, const proa_launch *launch, char *workspace) {
    for (int i = 0; i < c->count; i++)
        c->arrays[i].data = resolve(&c->addresses[i], launch, workspace);
    proa_launch inner = *launch;
    inner.node = c->node;
    inner.operands = c->arrays;
    inner.operand_count = c->count - 1;
    inner.results = c->arrays + inner.operand_count;
    inner.result_count = 1;
    host->reference(&inner);
}

dnnl_status_t program_run(const program *p, const proa_launch *launch) {
    char *workspace = host->workspace(launch, p->workspace);
    if (!workspace) return dnnl_out_of_memory;
    for (const call *c = p->calls; c; c = c->next) {
        if (c->node) {
            TRY(dnnl_stream_wait(p->stream));
            run_reference(c, launch, workspace);
            continue;
        }
        for (int i = 0; i < c->count; i++)
            TRY(dnnl_memory_set_data_handle(c->memories[i].memory,
                                            resolve(&c->addresses[i], launch, workspace)));
        TRY(dnnl_primitive_execute(c->primitive, p->stream, c->count, c->memories));
    }
    return dnnl_stream_wait(p->stream);
}
