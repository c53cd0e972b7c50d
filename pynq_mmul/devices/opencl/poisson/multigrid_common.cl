/* Put before each multigrid kernel. devices/poisson/ describes the steps and defines their bits. */

#pragma OPENCL FP_CONTRACT OFF

#define HALF_SWEEPS (2 * MAX_SWEEPS)

/* Where a level lies, as levels.py's TableRow. */
typedef struct {
    int rows, columns;
    int g, u;                                    /* offsets in `coarse` */
    int relaxation_weights, restriction_weights; /* offsets in `weights` */
    int weight_rows, first_row;
} TableRow;

/* A level as one step sees it. */
typedef struct {
    int rows, columns, weight_rows;
    int g_pitch; /* 0 if all rows of g are alike */
    bool is_finest, has_next;
    global const float *u, *g;
    global const float *weights; /* of relaxation in a correction, or else of restriction */
    global float *out;           /* the new u */
    global float *under;         /* the next level's u in a correction, or else its g */
} Level;

/* The largest correction and the largest |u| in the own rows, as bits. */
enum { CHANGE, SIZE, MAXIMA };

/* `results` are the maxima, and then on a CPU a counter for each step and compute unit. All start as zero. */
#define STEP_ARGUMENTS                                                                                       \
    global const float *u, global const float *g, global float *next, global float *coarse,                 \
    global const float *weights, global const TableRow *table, global uint *results, int levels,            \
    int g_pitch, int first_own, int stop_own, int level, int sweeps
#define LEVEL(number, corrects) level_of(u, g, next, coarse, weights, table, levels, g_pitch, number, corrects)

INLINE Level level_of(
    global const float *u, global const float *g, global float *next, global float *coarse,
    global const float *weights, global const TableRow *table, int levels, int g_pitch, int number, bool corrects)
{
    TableRow own = table[number], below = table[min(number + 1, levels - 1)];
    Level level = {own.rows, own.columns, own.weight_rows};
    level.is_finest = number == 0;
    level.has_next = number + 1 < levels;
    level.u = u;
    level.g = level.is_finest ? g : coarse + own.g;
    level.g_pitch = level.is_finest ? g_pitch : own.columns;
    level.weights = weights + (corrects ? own.relaxation_weights : own.restriction_weights);
    level.out = level.is_finest ? next : coarse + own.u;
    level.under = coarse + (corrects ? below.u : below.g) + below.first_row * below.columns;
    return level;
}

/* Where a row's weights begin. Only the last rows are stored, and those above are like the first of them. */
INLINE int weights_of(Level level, int row)
{
    return CLAMP(row + level.weight_rows - level.rows, 0, row) * level.columns;
}

/* These take scalars or vectors, whose absolute value is the kernel's own SIZE_OF.
   The first also turns the NaN of a fixed cell into zero. */
#define WEIGH(x, weight) (SIZE_OF(x) >= MIN_WEIGHED ? (x) * (weight) : 0.0f)
#define LAPLACIAN(north, west, centre, east, south)                                                          \
    (((east) - (centre) - ((centre) - (west))) + ((south) - (centre) - ((centre) - (north))))
#define WEIGHTED_SUM(before, middle, after) ((before) + (after) + ((middle) + (middle)))
