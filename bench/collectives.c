/* Times the reduction of a model's gradients: a call for each tensor, and a call for each bucket.
 * `make bench-collectives` starts it under mpirun, with the models as its arguments. For the last
 * it also predicts larger jobs. */
#include <math.h>
#include <mpi.h>
#include <proa/job.h>
#include <proa/weights.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKET_BYTES = 2 << 20, ROUNDS = 15 }; /* the bucket is the optimizers' default */

/* The lengths of the calls that make up one reduction of `data`. */
typedef struct calls {
    size_t *counts, count;
    proa_dtype dtype;
    bool is_bare; /* MPI's own blocking all-reduce, with no roll call */
} calls;

static proa_job job;
static proa_error error;
static double latency_ms, bytes_per_ms;

static void require(bool holds) {
    if (holds) return;
    fprintf(stderr, "%s\n", error.code ? error.message : "out of memory");
    exit(1);
}

static void reduce(const calls *all, char *data) {
    for (size_t i = 0; i < all->count; data += all->counts[i++] * proa_dtype_size(all->dtype)) {
        proa_exchange x = {PROA_ALL_REDUCE, all->dtype, all->counts[i], data, data};
        if (all->is_bare)
            MPI_Allreduce(MPI_IN_PLACE, data, (int)x.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        else
            require(!proa_job_exchange(&x, &error));
    }
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(const calls *all, size_t elements) {
    void *data = calloc(elements + 1, sizeof(float));
    require(data);
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        reduce(all, data);
        times[round] = 1e3 * (MPI_Wtime() - start);
    }
    free(data);
    qsort(times, ROUNDS, sizeof *times, by_value);
    return times[ROUNDS / 2];
}

static void measure_link(void) {
    size_t one = 1, bucket = BUCKET_BYTES / sizeof(float);
    double small = median_ms(&(calls){&one, 1, PROA_F32}, one);
    double large = median_ms(&(calls){&bucket, 1, PROA_F32}, bucket);
    double sent = 2.0 * (job.size - 1) / job.size * BUCKET_BYTES;
    latency_ms = small / 2 / (job.size - 1); /* a roll call, and one more round */
    bytes_per_ms = sent / (large - 1.5 * small);
    if (!job.rank)
        printf("%d ranks: %.1f us a message, and %.2f GB/s from each rank\n\n", job.size,
               1e3 * latency_ms, bytes_per_ms / 1e6);
}

/* docs/distributed.md explains it. */
static double predicted_ms(double ranks, double bytes, size_t call_count) {
    double k = (double)call_count, pieces = bytes / fmax(2 << 20, ranks * (64 << 10));
    return (k + 2 * fmax(k, pieces)) * (ranks - 1) * latency_ms +
           2 * (ranks - 1) / ranks * bytes / bytes_per_ms;
}

static void predict(double bytes, size_t tensors, size_t buckets) {
    puts(
        "\n| Ranks | By tensor, ms | By bucket | In bfloat16 | In one bucket |\n|--:|--:|--:|--:|--:|");
    for (int ranks = 8; ranks <= 256; ranks *= 2)
        printf("| %d | %.0f | %.0f | %.0f | %.0f |\n", ranks, predicted_ms(ranks, bytes, tensors),
               predicted_ms(ranks, bytes, buckets), predicted_ms(ranks, bytes / 2, buckets),
               predicted_ms(ranks, bytes, 1));
}

/* The gradients come in the reverse of the weights' order. */
static void measure_model(const char *path, bool predicts) {
    proa_weights *weights;
    require(!proa_weights_open(path, &weights, &error));
    size_t count = proa_weights_count(weights), elements = 0;
    calls tensors = {calloc(count, sizeof(size_t)), .dtype = PROA_F32};
    calls buckets = {calloc(count, sizeof(size_t)), .dtype = PROA_F32};
    require(tensors.counts && buckets.counts);
    while (count--) {
        const proa_weight *weight = proa_weights_at(weights, count);
        size_t bytes;
        require(!proa_tensor_bytes(&weight->tensor, &bytes, &error));
        if (!weight->is_trainable) continue;
        if (!buckets.count || buckets.counts[buckets.count - 1] * sizeof(float) >= BUCKET_BYTES)
            buckets.count++;
        size_t length = bytes / proa_dtype_size(weight->tensor.dtype);
        buckets.counts[buckets.count - 1] += tensors.counts[tensors.count++] = length;
        elements += length;
    }
    double apart = median_ms(&tensors, elements), fused = median_ms(&buckets, elements);
    tensors.is_bare = true, buckets.dtype = PROA_BF16;
    double bare = median_ms(&tensors, elements), narrow = median_ms(&buckets, elements);
    const char *slash = strrchr(path, '/');
    if (!job.rank)
        printf("| %s | %.1f | %zu | %zu | %.2f | %.2f | %.2f | %.2f | %.2f |\n",
               slash ? slash + 1 : path, (double)(elements * sizeof(float)) / 1e6, tensors.count,
               buckets.count, apart, bare, fused, narrow, fused / apart);
    if (!job.rank && predicts)
        predict((double)(elements * sizeof(float)), tensors.count, buckets.count);
    free(tensors.counts);
    free(buckets.counts);
    proa_weights_free(weights);
}

int main(int argc, char **argv) {
    require(!proa_job_join(&job, &error));
    if (job.size == 1) return fputs("start this with mpirun, on several ranks\n", stderr), 2;
    measure_link();
    if (!job.rank)
        puts("| Model | MB | Tensors | Buckets | By tensor, ms | By tensor in bare MPI | By bucket "
             "| In bfloat16 | Bucket / tensor |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (int i = 1; i < argc; i++) measure_model(argv[i], i == argc - 1);
    return 0;
}
