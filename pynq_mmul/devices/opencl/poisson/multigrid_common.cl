/* Put before each multigrid kernel. devices/poisson/ describes the steps and defines their bits. */

#pragma OPENCL FP_CONTRACT OFF

#define HALF_SWEEPS (2 * MAX_SWEEPS)

/* A row of the table in multigrid.py. Offsets count cells in `coarse` and in `factors`. */
typedef struct {
    int rows, columns, g, u, weights, shares, factor_rows, first_row;
} Entry;

typedef struct {
    int rows, columns, factor_rows, g_pitch;
    bool is_finest, has_next;
    global const float *u, *g, *factors; /* the factors are a correction's weights, or else the shares */
    global float *out;                   /* the new u */
    global float *under;                 /* the next level's u in a correction, or else its g */
} Level;

/* `sweeps` is 0 for a restriction. `results` are the bits of the largest correction and the largest |u|,
   and then on a CPU a counter for each step and compute unit. All start as zero. */
#define STEP_ARGUMENTS                                                                                       \
    global const float *u, global const float *g, global float *next, global float *coarse,                 \
    global const float *factors, global const Entry *table, global uint *results, int levels, int g_pitch,  \
    int first_counted, int stop_counted, int level, int sweeps
#define LEVEL(number, corrects) level_of(u, g, next, coarse, factors, table, levels, g_pitch, number, corrects)

INLINE Level level_of(
    global const float *u, global const float *g, global float *next, global float *coarse,
    global const float *factors, global const Entry *table, int levels, int g_pitch, int number, bool corrects)
{
    Entry own = table[number], below = table[min(number + 1, levels - 1)];
    Level level = {own.rows, own.columns, own.factor_rows, number ? own.columns : g_pitch};
    level.is_finest = number == 0, level.has_next = number + 1 < levels;
    level.u = u, level.g = number ? coarse + own.g : g, level.out = number ? coarse + own.u : next;
    level.factors = factors + (corrects ? own.weights : own.shares);
    level.under = coarse + (corrects ? below.u : below.g) + below.first_row * below.columns;
    return level;
}

/* Where a row's factors begin. Only the last rows are stored, and those above are like the first of them. */
INLINE int factors_of(Level level, int row) { return max(row + level.factor_rows - level.rows, 0) * level.columns; }

/* These take scalars or vectors. The first also turns the NaN of a fixed cell into zero. */
#define WEIGH(x, weight) (fabs(x) >= MIN_WEIGHED ? (x) * (weight) : 0.0f)
#define LAPLACIAN(north, west, centre, east, south)                                                          \
    (((east) - (centre) - ((centre) - (west))) + ((south) - (centre) - ((centre) - (north))))
#define WEIGHTED_SUM(before, middle, after) ((before) + (after) + ((middle) + (middle)))
