/* Suppression and fading. A task is one class of one image, and tries each box against a vector of
 * better ones at a time. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/work.h"
#include "ops/array.h"

typedef struct job {
    const proa_launch *launch;
    proa_scratch scratch;
    size_t fields[PROA_BOX_FIELDS];
} job;

static job plan(const proa_launch *launch) {
    job j = {.launch = launch};
    int64_t count = launch->results->shape[2];
    j.scratch.threads = proa_threads_for(launch, (double)proa_array_count(launch->results) *
                                                     (20 + (double)count / 4));
    for (int i = 0; i < PROA_BOX_FIELDS; i++) /* a cache line holds the widest vector */
        j.fields[i] = proa_reserve(&j.scratch.per_seat, count, sizeof(float));
    return j;
}

static void weigh_class(void *user, int64_t group, int seat) {
    const job *j = user;
    const proa_launch *launch = j->launch;
    const proa_array *corners = launch->operands, *is_live = corners + 1, *result = launch->results;
    const proa_attrs *attrs = &launch->node->attrs;
    const proa_isa *isa = proa_isa_of(launch->node);
    bool fades = launch->node->op == &proa_op_fade;
    float allowed = fades ? 0 : *(const float *)launch->operands[2].data,
          decay = (float)attrs->boxes.decay;
    int64_t room = fades ? INT64_MAX : proa_dim_value(launch, attrs->boxes.most_kept);
    proa_boxes better = {.extra = (float)attrs->boxes.counts_pixels};
    for (int i = 0; i < PROA_BOX_FIELDS; i++)
        better.fields[i] = proa_seat_scratch(launch, &j->scratch, seat, j->fields[i]);

    int64_t at[PROA_MAX_RANK] = {group / result->shape[1], group % result->shape[1]};
    for (; at[2] < result->shape[2] && !proa_launch_is_late(launch); at[2]++) {
        bool stays =
            better.count < room && ((const uint8_t *)is_live->data)[proa_offset(is_live, at)];
        float box[PROA_BOX_FIELDS] = {0}, factor = 1;
        if (stays) {
            const float *first = (const float *)corners->data + proa_offset(corners, at);
            for (int i = 0; i < 4; i++) box[i] = first[i * corners->strides[3]];
            box[PROA_BOX_AREA] = proa_box_area(box, better.extra);
            if (fades)
                factor = isa->fade(&better, box, attrs->boxes.is_gaussian, decay);
            else
                stays = !isa->is_covered(&better, box, allowed, attrs->boxes.points_overlap);
        }
        if (fades)
            ((float *)result->data)[proa_offset(result, at)] = factor;
        else
            ((uint8_t *)result->data)[proa_offset(result, at)] = stays;
        if (!stays) continue;
        for (int i = 0; i < PROA_BOX_FIELDS; i++) better.fields[i][better.count] = box[i];
        better.count++;
        if (allowed > 0.5f) allowed *= decay;
    }
}

static size_t scratch_size(const proa_launch *launch) {
    job j = plan(launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j = plan(launch);
    proa_parallel_in_time(launch, j.scratch.threads,
                          launch->results->shape[0] * launch->results->shape[1], weigh_class, &j);
}

const proa_kernel proa_cpu_suppress = {"suppress",
                                       PROA_LAYOUT_ANY,
                                       PROA_DTYPE(PROA_BOOL),
                                       .name = "overlaps",
                                       .scratch_size = scratch_size,
                                       .run = run};
const proa_kernel proa_cpu_fade = {"fade",
                                   PROA_LAYOUT_ANY,
                                   PROA_DTYPE(PROA_F32),
                                   .name = "overlaps",
                                   .scratch_size = scratch_size,
                                   .run = run};
