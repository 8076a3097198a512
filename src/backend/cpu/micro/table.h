/* Defines ISA from LANES, REGISTERS and the functions in isa/portable.h. The files in this folder
 * have no include guards, since each is included once for each instruction set. */
#include "backend/cpu/micro/vector.h"

#include "backend/cpu/micro/functions.h"

#include "backend/cpu/micro/depthwise.h"
#include "backend/cpu/micro/elementwise.h"
#include "backend/cpu/micro/gemm.h"
#include "backend/cpu/micro/reduce.h"
#include "backend/cpu/micro/sample.h"
#include "backend/cpu/micro/transpose.h"
#include "backend/cpu/micro/winograd.h"

#include "backend/cpu/micro/words.h"

#ifdef ADD_PAIRS
#include "backend/cpu/micro/narrow.h"
#endif
#ifdef ADD_CROSSED
#include "backend/cpu/micro/guarded.h"
#endif
#if LANES >= 8
#include "backend/cpu/micro/crossed.h"
#endif
#if LANES == 8
#include "backend/cpu/micro/skipping.h"
#endif
#include "backend/cpu/micro/sort.h"

#include "backend/cpu/micro/correlate.h"
#include "backend/cpu/micro/search.h"
#include "backend/cpu/micro/sparse.h"

#define LOOP_ENTRY(id) [PROA_##id] = loop_##id,
#define ENTRY_ABREAST(id, function) LOOP_ENTRY(id)

const proa_isa ISA = {
    .lanes = LANES,
    .panel = PANEL_VECTORS * LANES,
    .widest_panel = MOST_VECTORS * LANES,
    .row_panels = ROW_VECTORS / PANEL_VECTORS,
    .gemm = gemm,
    .gemm_row = gemm_row,
#if LANES >= 8
    .gemm_twinned = gemm_twinned,
#endif
#ifdef ADD_CROSSED /* until cpu.c finds VNNI */
    .gemm_pairs = gemm_crossed_pairs,
    .gemm_quads = gemm_guarded_quads,
    .measure_quads = measure_quads,
    .guard_quads = guard_quads,
#elif defined(ADD_PAIRS) && !defined(ADD_QUADS)
    .gemm_pairs = gemm_pairs,
#endif
#ifdef ADD_QUADS
    .quad_rows = quad_rows,
    .dot_quads = gemm_quads,
#endif
#ifdef ADD_PAIRS
    .dot_pairs = gemm_pairs,
    .narrow_rows = narrow_rows,
    .exact_winograd_out = exact_winograd_out,
#endif
#if LANES >= 8
    .crossed_rows = CROSSED_ROWS,
    .gemm_crossed = gemm_crossed,
    .balance_rows = balance_rows,
#endif
#if REGISTERS == 32 && defined(SUM_PAIRS)
    .crossed_dot_pairs = gemm_half_crossed_pairs,
#endif
#if LANES == 8
    .count_zeros = count_zeros,
    .gemm_skipping = gemm_skipping,
#endif
    .depthwise = depthwise,
    .correlate = correlate,
    .winograd_in = {winograd_in, winograd_in_doubled, winograd_in_quadrupled, winograd_in_short},
    .winograd_out = winograd_out,
    .line_in = line_in,
    .line_out = line_out,
    .pool = pool,
    .primitives = {VECTOR_PRIMITIVES(LOOP_ENTRY) PRIMITIVES_ABREAST(ENTRY_ABREAST)},
    .rough_gelu = loop_ROUGH_GELU,
    .round_between = round_between,
#ifdef TYPED_LOOPS
    .typed_loops = TYPED_LOOPS,
#endif
    .copy_rows = copy_rows,
    .transpose = transpose,
    .interleave = interleave_floats,
    .sorters = {SORTER(int32_t), SORTER(int64_t)},
    .blend = blend,
    .sparse_rows = sparse_rows,
    .is_covered = is_covered,
    .fade = fade,
    .cast = cast,
    .change_signs = change_signs,
    .fill = fill,
    .sum = sum,
    .extreme = extreme,
    .find = find,
    .find_extreme = find_extreme,
    .sum_exponentials = sum_exponentials,
    .softmax = softmax,
    .layer_norm = layer_norm,
};
