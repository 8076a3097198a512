/* Paddle's collectives. Their shapes depend on the number of ranks, so translating one joins the
 * job. */
#include "ops/collectives.h"
#include "import/paddle/rules.h"

#include <inttypes.h>

enum { MEAN = PROA_COMBINE_PRODUCT + 1 }; /* the next of Paddle's reduce types */

static proa_value *exchange(proa_call *call, proa_collective collective, int64_t reduce_type,
                            int64_t root) {
    proa_job job;
    proa_error error;
    if (proa_job_join(&job, &error))
        return proa_graph_fail(call->graph, error.code, "%s", error.message);
    if (proa_arg_int(call, "ring_id", 0))
        return PROA_REFUSE(call, "only ring 0, which has all the ranks, is supported");
    int64_t stated = proa_arg_int(call, "nranks", 0);
    if (stated && stated != job.size)
        return PROA_INVALID(call, "it is for %" PRId64 " ranks, and the job has %d", stated,
                            job.size);
    bool is_mean = reduce_type == MEAN;
    if (reduce_type < 0 || reduce_type > MEAN || (is_mean && !proa_is_float(call->x->type.dtype)))
        return PROA_REFUSE(call, "reduce_type %" PRId64 " of %s is not supported", reduce_type,
                           proa_dtype_name(call->x->type.dtype));
    proa_attrs attrs = {.exchange = {job.size, is_mean ? PROA_COMBINE_SUM : reduce_type,
                                     proa_limit(root, -1, job.size)}};
    /* Dividing first keeps a sum of 16-bit floats in range. */
    proa_value *x = is_mean ? with(call, PROA_DIVIDE, call->x, job.size) : call->x;
    return proa_build(call->graph, &proa_collective_ops[collective], &x, 1, &attrs);
}

/* The builder may name the reduce type. */
static int64_t reduce_type_of(proa_call *call) {
    static const char *const names[] = {"sum", "max", "min", "prod", "mean", NULL};
    const proa_attribute *given = proa_arg_attribute(call, "reduce_type");
    return given && given->text ? proa_arg_choice(call, "reduce_type", names)
                                : proa_arg_int(call, "reduce_type", PROA_COMBINE_SUM);
}

/* The variant is a proa_collective. */
proa_value *proa_pd_collective(proa_call *call) {
    proa_collective collective = (proa_collective)call->variant;
    return exchange(call, collective, proa_combines(collective) ? reduce_type_of(call) : 0,
                    collective == PROA_BROADCAST ? proa_arg_int(call, "root", 0) : 0);
}

/* The variant is the reduce type. */
proa_value *proa_pd_legacy_all_reduce(proa_call *call) {
    return exchange(call, PROA_ALL_REDUCE, call->variant, 0);
}
