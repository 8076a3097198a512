/* Trains the parameters of any graph from the builder, in one process or in many. It is part of
 * libproa-vision, and docs/optimizers.md is the guide.
 *
 *     static proa_value *loss(void *user, proa_builder *builder, proa_value *const *parameters);
 *
 *     proa_problem problem = {parameters, parameter_count, loss};
 *     proa_step_options options = PROA_STEP_OPTIONS_INIT;
 *     if (proa_optimizer_create(&problem, &options, NULL, &optimizer, &error)) ...
 *     while (next_batch(inputs))
 *         if (proa_optimizer_step(optimizer, inputs, 2, &report, &error)) ...
 *
 * The ranks of a job (<proa/job.h>) train together. Each must make the calls that are marked "all
 * ranks" in the same order, with the same problem and options. If such a call fails on one rank
 * alone, that rank must leave or end the job, which fails the call on the others.
 *
 * An optimizer serves one thread at a time. */
#ifndef PROA_STEP_H
#define PROA_STEP_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proa_parameter {
    const char *name;
    proa_tensor value; /* the first: float32, in host memory. Rank 0's is the one that counts */
    bool skips_decay;  /* as biases and the scales of norms often do */
} proa_parameter;

/* Adds the batch's inputs and any outputs to the builder, and gives the float32 losses. What is
 * minimised is the mean of their elements over all ranks, so if there is one for each sample, it
 * does not matter how a batch is shared out. It is called more than once, and must build the same
 * each time. It fails by leaving an error in the builder, or by giving NULL. */
typedef proa_value *proa_loss_builder(void *user, proa_builder *builder,
                                      proa_value *const *parameters);

/* None of this is used after proa_optimizer_create. The parameters may come in any order. */
typedef struct proa_problem {
    const proa_parameter *parameters;
    size_t parameter_count;
    proa_loss_builder *build_loss;
    void *user;
} proa_problem;

typedef enum proa_method { PROA_ADAMW, PROA_MOMENTUM } proa_method;

/* Start from PROA_STEP_OPTIONS_INIT. The formulas are Paddle's. */
typedef struct proa_step_options {
    size_t size; /* sizeof(proa_step_options), so that later versions can append fields */
    proa_method method;
    double learning_rate;
    double momentum;       /* which is AdamW's beta1 too */
    double beta2, epsilon; /* of AdamW */
    double weight_decay;   /* for PROA_MOMENTUM, it is L2 regularisation */
    double clip_norm;      /* the most that the norm of all the gradients may be; 0 for no limit */
    /* The rate climbs from 0 in the first `warmup_steps`. Unless `cosine_steps` is 0, it then takes
     * that many to fall along a cosine to `final_rate`, where it stays. */
    int64_t warmup_steps, cosine_steps;
    double final_rate;
    bool shard;                /* each rank keeps only its slice of the method's state */
    proa_dtype gradient_dtype; /* of the fused gradients, as they travel: F32, F16 or BF16 */
    size_t bucket_bytes;       /* a bucket is sent once it has so many; 0 takes the default */
} proa_step_options;

#define PROA_STEP_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(proa_step_options), PROA_ADAMW, 1e-3, 0.9, 0.999, 1e-8, 0, 0, 0, 0, 0, false,       \
            PROA_F32, 0                                                                            \
    }

typedef struct proa_optimizer proa_optimizer;

/* All ranks. `model_options` may be NULL; outputs cannot be left on the device. */
PROA_API PROA_NODISCARD proa_code proa_optimizer_create(const proa_problem *problem,
                                                        const proa_step_options *options,
                                                        const proa_options *model_options,
                                                        proa_optimizer **out_optimizer,
                                                        proa_error *error);
PROA_API void proa_optimizer_free(proa_optimizer *optimizer); /* NULL is ignored */

/* It is the same on every rank. */
typedef struct proa_step_report {
    double loss;          /* before the update */
    double gradient_norm; /* before clipping */
    double learning_rate;
} proa_step_report;

/* All ranks. One step, on this rank's part of the batch, in the order in which the inputs were
 * added. A rank that has no part gives no inputs. If the loss or a gradient is not finite, or no
 * rank has a part, every rank fails with PROA_BAD_INPUT, and nothing has changed. If a device or a
 * rank fails, the update may be half made. `out_report` may be NULL. */
PROA_API PROA_NODISCARD proa_code proa_optimizer_step(proa_optimizer *optimizer,
                                                      const proa_tensor *inputs, size_t input_count,
                                                      proa_step_report *out_report,
                                                      proa_error *error);

/* An input that the loss builder added. NULL past the last. */
PROA_API const proa_port *proa_optimizer_input(const proa_optimizer *optimizer, size_t index);

/* An output that the loss builder added, from this rank's last step and valid until the next. NULL
 * if the index is out of range, or the rank had no part. */
PROA_API const proa_tensor *proa_optimizer_output(const proa_optimizer *optimizer, size_t index);

/* How many steps have been taken. */
PROA_API int64_t proa_optimizer_steps(const proa_optimizer *optimizer);

/* Copies the present elements of a parameter to the host. Any rank may do so by itself. */
PROA_API PROA_NODISCARD proa_code proa_optimizer_read(const proa_optimizer *optimizer, size_t index,
                                                      void *out_elements, proa_error *error);

/* All ranks. The whole state, as proa_optimizer_state_size bytes: the steps taken, the parameters
 * and the method's state. Those do not depend on the ranks, the device or any option but the
 * method, and a state for other parameters or another method is refused. A rank that does not want
 * the export gives NULL. */
PROA_API size_t proa_optimizer_state_size(const proa_optimizer *optimizer);
PROA_API PROA_NODISCARD proa_code proa_optimizer_export(const proa_optimizer *optimizer,
                                                        void *out_state, proa_error *error);
PROA_API PROA_NODISCARD proa_code proa_optimizer_import(proa_optimizer *optimizer,
                                                        const void *state, size_t size,
                                                        proa_error *error);

/* The bytes that this rank holds of the method's state. */
PROA_API size_t proa_optimizer_memory(const proa_optimizer *optimizer);

/* A step runs two models. These give them, to be described or profiled. */
typedef enum proa_phase { PROA_GRADIENT_PHASE, PROA_UPDATE_PHASE } proa_phase;
PROA_API const proa_model *proa_optimizer_model(const proa_optimizer *optimizer, proa_phase phase);
PROA_API proa_context *proa_optimizer_context(const proa_optimizer *optimizer, proa_phase phase);

#ifdef __cplusplus
}
#endif
#endif
