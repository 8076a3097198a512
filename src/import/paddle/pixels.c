/* Paddle's ops that sample images, or rearrange their pixels. */
#include "import/paddle/rules.h"
#include "ops/vision.h"

proa_value *proa_pd_grid_sample(proa_call *call) {
    static const char *const modes[] = {"bilinear", "nearest", NULL};
    static const char *const borders[] = {[PROA_BORDER_ZEROS] = "zeros",
                                          [PROA_BORDER_EDGE] = "border",
                                          [PROA_BORDER_REFLECT] = "reflection",
                                          NULL};
    return proa_grid_sample(call->graph, call->x, proa_arg_tensor(call, "grid"),
                            proa_arg_choice(call, "mode", modes) ? PROA_NEAREST : PROA_LINEAR,
                            (proa_border)proa_arg_choice(call, "padding_mode", borders),
                            proa_arg_int(call, "align_corners", 1));
}

proa_value *proa_pd_affine_grid(proa_call *call) {
    proa_dim *shape[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "output_shape", shape);
    if (rank < 4 || call->x->type.rank != 3 || !proa_dim_is(call->x->type.dims[1], rank - 2))
        return PROA_INVALID(call, "the matrices do not suit an image of rank %d", rank);
    return proa_affine_grid(call->graph, call->x, shape + 2,
                            proa_arg_int(call, "align_corners", 1));
}

proa_value *proa_pd_pixel_shuffle(proa_call *call) {
    int64_t size = proa_arg_int(call, "upscale_factor", 1);
    return proa_pd_restore_format(
        call, proa_depth_to_space(call->graph, proa_pd_image(call), size, true));
}

proa_value *proa_pd_pixel_unshuffle(proa_call *call) {
    int64_t size = proa_arg_int(call, "downscale_factor", 1);
    return proa_pd_restore_format(
        call, proa_space_to_depth(call->graph, proa_pd_image(call), size, true));
}

proa_value *proa_pd_channel_shuffle(proa_call *call) {
    proa_value *x = proa_pd_image(call);
    if (!x) return NULL;
    proa_dim *groups = proa_pd_dim(call, "groups", 1), *const *dims = x->type.dims;
    proa_dim *split[] = {dims[0], groups, proa_dim_div(call->dims, dims[1], groups), dims[2],
                         dims[3]};
    proa_value *mixed = proa_move_axis(call->graph, proa_reshape(call->graph, x, split, 5), 1, 2);
    return proa_pd_restore_format(call, reshape_like(call, mixed, x));
}

/* The batch is clips of seg_num frames. One share of the channels comes from the frame before, and
 * another from the frame after. */
proa_value *proa_pd_temporal_shift(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_value *x = proa_pd_image(call), *parts[3];
    double share = proa_arg_real(call, "shift_ratio", 0.25);
    if (!x || !(share >= 0 && share <= 0.5)) return PROA_INVALID(call, "shift_ratio is %g", share);
    proa_dim *frames = proa_pd_dim(call, "seg_num", 1), *const *size = x->type.dims;
    proa_dim *split[] = {proa_dim_div(dims, size[0], frames), frames, size[1], size[2], size[3]};
    proa_dim *margin[] = {dims->zero, dims->one, dims->zero, dims->zero, dims->zero};
    proa_value *clips =
        proa_pad(graph, proa_reshape(graph, x, split, 5), margin, margin, PROA_PAD_CONSTANT, NULL);
    proa_dim *edges[] = {dims->zero, proa_dim_scale(dims, size[1], share),
                         proa_dim_scale(dims, size[1], 2 * share), size[1]};
    static const int first_frames[] = {0, 2, 1};
    for (int i = 0; i < PROA_COUNT(parts); i++) {
        parts[i] = proa_slice(graph, clips, 1, proa_dim_constant(dims, first_frames[i]), frames, 1);
        parts[i] =
            proa_slice(graph, parts[i], 2, edges[i], proa_dim_sub(dims, edges[i + 1], edges[i]), 1);
    }
    return proa_pd_restore_format(call, reshape_like(call, proa_concat(graph, parts, 3, 2), x));
}

/* Here four paddings are top, left, bottom, right. */
static proa_window read_patches(proa_call *call) {
    proa_window window = {.size = {0}};
    proa_pd_read_per_axis(call, "kernel_sizes", 1, window.size);
    proa_pd_read_window(call, NULL, &window);
    proa_dim *left = window.after[0];
    window.after[0] = window.before[1];
    window.before[1] = left;
    return window;
}

proa_value *proa_pd_unfold(proa_call *call) {
    proa_window window = read_patches(call);
    return proa_unfold(call->graph, proa_pd_image(call), &window);
}

proa_value *proa_pd_fold(proa_call *call) {
    proa_window window = read_patches(call);
    proa_dim *sizes[PROA_MAX_RANK];
    if (!proa_pd_is_per_axis(call, "output_sizes", proa_arg_dims(call, "output_sizes", sizes)))
        return NULL;
    return proa_fold_columns(call->graph, call->x, sizes, call->variant, &window);
}
