/* What every kernel starts with, after its dialect's spellings. */

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef LONG i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned LONG u64;
typedef float f32;
typedef struct {
    u32 parts[2];
} c64;
typedef struct {
    u64 parts[2];
} c128;

/* Four adjacent elements, which move in one access. */
#define QUAD(type, bytes)                                                                          \
    typedef struct ALIGNED(bytes) {                                                                \
        type lanes[4];                                                                             \
    } type##_quad
QUAD(i8, 4);
QUAD(i16, 8);
QUAD(i32, 16);
QUAD(i64, 16);
QUAD(u8, 4);
QUAD(u16, 8);
QUAD(u32, 16);
QUAD(u64, 16);
QUAD(f32, 16);
QUAD(c64, 16);
QUAD(c128, 16);
#if HAS_FLOAT64
typedef double f64;
QUAD(f64, 16);
#endif

#undef INFINITY
#undef NAN
#define INFINITY FLOAT_OF(0x7F800000)
#define NAN FLOAT_OF(0x7FC00000)

#define UNROLL PRAGMA(unroll)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define INDEX (GROUP_X * THREADS + THREAD)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* By a divisor that the generator declared, for 0 <= n < 2^31. */
#define DIVIDE(n, d) (int)((HIGH_PRODUCT((u32)(n), (u32)d##_magic) + (u32)(n)) >> d##_shift)

/* LANES elements of a declared array, from the index `at` on along its lane axis. */
#define LOAD(x, to, at)                                                                            \
    do {                                                                                           \
        if (x##_is_packed) {                                                                       \
            x##_quad loaded = *(GLOBAL const x##_quad *)(x + x##_offset(at, 0));                   \
            EACH (lane_, LANES) (to)[lane_] = loaded.lanes[lane_];                                 \
        } else {                                                                                   \
            EACH (lane_, LANES) (to)[lane_] = x[x##_offset(at, lane_)];                            \
        }                                                                                          \
    } while (0)

#define STORE(x, from, at)                                                                         \
    do {                                                                                           \
        if (x##_is_packed) {                                                                       \
            x##_quad stored;                                                                       \
            EACH (lane_, 4) stored.lanes[lane_] = (from)[lane_ % LANES];                           \
            *(GLOBAL x##_quad *)(x + x##_offset(at, 0)) = stored;                                  \
        } else {                                                                                   \
            EACH (lane_, LANES) x[x##_offset(at, lane_)] = (from)[lane_];                          \
        }                                                                                          \
    } while (0)

/* Starts a kernel that has a thread for each index of the space `outputs`, and declares `at`. */
#define ENTER_AT_OUTPUT                                                                            \
    ENTER;                                                                                         \
    int at[RANK] = {0};                                                                            \
    if (INDEX >= outputs_count) return;                                                            \
    outputs_index(at, INDEX)
