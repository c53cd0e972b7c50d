/* Multigrid for CPUs. A work-item walks down a strip of a level, with its last rows in the first-level cache.
   A row's even and odd columns lie apart there, so that a half-sweep fills every lane of a vector.

   Strips and bands overlap by HALO cells, which come out wrong and are dropped. */

#define PAIR (2 * LANES)
#define LINE (STRIP_PAIRS + 1) /* a spare vector lies between two lines, for reads just outside them */
#define KEPT_ROWS (HALF_SWEEPS + 2)
#define MIN_BAND_ROWS 128 /* a lower band is not worth its halo */
#define TASKS_PER_ITEM 6

typedef JOIN(float, LANES) Cells;
typedef JOIN(uint, LANES) Bits;
typedef JOIN(int, LANES) Mask;
typedef Cells __attribute__((aligned(4))) UnalignedCells;
typedef struct {
    Cells even, odd;
} Pair;

/* Each cell's neighbour to the west or east, given the next vector on that side. */
#if LANES == 16
#define LANE_NUMBERS (Mask)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
INLINE Cells west_of(Cells x, Cells beyond) { return (Cells)(beyond.sf, x.s012, x.s3456, x.s789abcde); }
INLINE Cells east_of(Cells x, Cells beyond) { return (Cells)(x.s12345678, x.s9abc, x.sdef, beyond.s0); }
#elif LANES == 8
#define LANE_NUMBERS (Mask)(0, 1, 2, 3, 4, 5, 6, 7)
INLINE Cells west_of(Cells x, Cells beyond) { return (Cells)(beyond.s7, x.s012, x.s3456); }
INLINE Cells east_of(Cells x, Cells beyond) { return (Cells)(x.s1234, x.s567, beyond.s0); }
#else
#define LANE_NUMBERS (Mask)(0, 1, 2, 3)
INLINE Cells west_of(Cells x, Cells beyond) { return (Cells)(beyond.s3, x.s012); }
INLINE Cells east_of(Cells x, Cells beyond) { return (Cells)(x.s123, beyond.s0); }
#endif

/* PoCL's own `prefetch` does nothing, and PoCL 1.6 has no pointer that `__builtin_prefetch` accepts. */
#if defined(__x86_64__)
#define PREFETCH(address) __asm__("prefetcht0 %0" : : "m"(*(address)))
#elif defined(__aarch64__)
#define PREFETCH(address) __asm__("prfm pldl1keep, [%0]" : : "r"(address))
#else
#define PREFETCH(address)
#endif

/* These stand for fabs, isnan and max, which PoCL on Arm leaves as calls. */
#define BITS_OF_SIZE(x) (JOIN(as_uint, LANES)(x) & 0x7fffffffu)
#define SIZE_OF(x) JOIN(as_float, LANES)(BITS_OF_SIZE(x))
#define IS_NAN(x) ((x) != (x))
#define MAX(x, y) ((x) > (y) ? (x) : (y))

#define VECTOR_AT(address) (*(global UnalignedCells *)(address))

INLINE int ceil_div(int length, int step) { return (length + step - 1) / step; }

/* A work-item takes its own share of the tasks first, which keeps the same rows in its cache from step to step.
   It then helps the others, since one core is often slower. Each share has a counter. -1 means that all are taken. */
INLINE int next_task(global uint *counters, long tasks)
{
    for (int items = get_global_size(0), i = 0; i < items; i++) {
        int share = (get_global_id(0) + i) % items, first = tasks * share / items;
        int task = first + atomic_inc(counters + share);
        if (task < tasks * (share + 1) / items)
            return task;
    }
    return -1;
}

/* Into how many a step is best cut. */
INLINE int wanted_tasks() { return get_global_size(0) == 1 ? 1 : TASKS_PER_ITEM * get_global_size(0); }

/* Few vectors reach outside their array. They read zeros there. */
static __attribute__((noinline)) Cells load_near_end(global const float *values, int at, int count)
{
    float lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = (uint)(at + i) < (uint)count ? values[at + i] : 0.0f;
    return JOIN(vload, LANES)(0, lanes);
}

INLINE Cells load(global const float *values, long at, int count, bool near_end)
{
    return near_end ? load_near_end(values, at, count) : VECTOR_AT(values + at);
}

/* Of a vector in an inner row. It is NaN at fixed cells. */
INLINE Cells residual(Level level, int row, long column, bool near_end)
{
    long columns = level.columns, at = row * columns + column;
    int count = level.rows * level.columns;
    if (!level.is_finest)
        return VECTOR_AT(level.g + at);
    Cells north = load(level.u, at - columns, count, near_end), south = load(level.u, at + columns, count, near_end);
    Cells west = load(level.u, at - 1, count, near_end), east = load(level.u, at + 1, count, near_end);
    Cells centre = load(level.u, at, count, near_end);
    Cells g = load(level.g, row * level.g_pitch + column, level.g_pitch ? count : columns, near_end);
    return LAPLACIAN(north, west, centre, east, south) + g;
}

INLINE Pair split(Cells left, Cells right)
{
    return (Pair){(Cells)(left.even, right.even), (Cells)(left.odd, right.odd)};
}

INLINE Pair pair_at(global const float *cells) { return split(VECTOR_AT(cells), VECTOR_AT(cells + LANES)); }

/* Of two vectors' worth of an inner row. Columns that are not inner ones count as fixed. */
INLINE Pair residuals(Level level, int row, long column)
{
    if (column > 0 && column + PAIR < level.columns)
        return split(residual(level, row, column, false), residual(level, row, column + LANES, false));
    Cells r[2];
    bool near_end = (level.rows - 1 - row) * level.columns < column + PAIR + 1;
    UNROLL for (int i = 0; i < 2; i++) {
        Mask columns = (int)column + i * LANES + LANE_NUMBERS;
        r[i] = residual(level, row, column + i * LANES, near_end);
        r[i] = (columns > 0) & (columns < level.columns - 1) ? r[i] : NAN;
    }
    return split(r[0], r[1]);
}

/* The (1, 2, 1) sums along a row. `odd` carries the odd columns' values on to the next pair. */
INLINE Cells sums_across(Level level, int row, long column, Cells *odd)
{
    if (row == level.rows - 1)
        return 0;
    Pair r = residuals(level, row, column), weights = {level.weights[1], level.weights[1]};
    if (!level.is_finest)
        weights = pair_at(level.weights + weights_of(level, row) + column);
    Cells before = *odd, even = WEIGH(r.even, weights.even);
    *odd = WEIGH(r.odd, weights.odd);
    return WEIGHTED_SUM(west_of(*odd, before), even, *odd);
}

/* Sets the next level's rows from `top` to before `bottom`. */
INLINE void restrict_band(Level level, int top, int bottom, global Cells *above)
{
    int pitch = level.columns / 2 + 1, pairs = (pitch + LANES - 2) / LANES;
    Cells odd = 0, odd_below = 0;
    for (long v = 0; v < pairs; v++)
        above[v] = sums_across(level, 2 * top - 1, v * PAIR, &odd);
    for (int row = top; row < bottom; row++)
        for (long v = 0; v < pairs; v++) {
            Cells middle = sums_across(level, 2 * row, v * PAIR, &odd);
            Cells below = sums_across(level, 2 * row + 1, v * PAIR, &odd_below);
            Cells sums = WEIGHTED_SUM(above[v], middle, below);
            long at = row * pitch + v * LANES;
            if (at + LANES <= bottom * pitch) { /* it may spill into the next row, but not into the next band */
                VECTOR_AT(level.under + at) = sums;
            } else {
                above[v] = sums;
                for (int i = 0; at + i < bottom * pitch; i++)
                    level.under[at + i] = ((global float *)(above + v))[i];
            }
            above[v] = below;
        }
}

INLINE void restrict_residual(Level level, global uint *counters, global Cells *above)
{
    long inner = level.rows / 2 - 1, tasks = min((long)wanted_tasks(), inner);
    for (int task; (task = next_task(counters, tasks)) >= 0;)
        restrict_band(level, 1 + inner * task / tasks, 1 + inner * (task + 1) / tasks, above);
}

/* A kept row has a line of each of these for its even columns, and then one for its odd ones. */
enum { RESIDUALS = 2 * LINE, WEIGHTS = 4 * LINE, KEPT_ROW = 6 * LINE };

/* Fills a kept row with residuals and weights, and interpolates its black cells. */
INLINE void take_row(Level level, int row, long left, int pairs, global Cells *kept)
{
    if (row == 0 || row >= level.rows - 1) {
        for (long v = 0; v < pairs; v++)
            kept[v] = kept[LINE + v] = 0;
        return;
    }
    long pitch = level.columns / 2 + 1, parity = row % 2;
    global const float *under = level.under + row / 2 * pitch + left / 2;
    for (long v = 0; v < pairs; v++, under += LANES) {
        Pair r = residuals(level, row, left + v * PAIR);
        kept[RESIDUALS + v] = r.even, kept[RESIDUALS + LINE + v] = r.odd;
        if (!level.is_finest) {
            Pair weights = pair_at(level.weights + weights_of(level, row) + left + v * PAIR);
            kept[WEIGHTS + v] = weights.even, kept[WEIGHTS + LINE + v] = weights.odd;
        }
        Cells e = level.has_next ? VECTOR_AT(under) : 0;
        if (level.has_next && parity) {
            e = (e + VECTOR_AT(under + pitch)) + (VECTOR_AT(under + 1) + VECTOR_AT(under + pitch + 1));
            e = WEIGH(e, 0.25f);
        }
        kept[parity * LINE + v] = IS_NAN(parity ? r.odd : r.even) ? 0.0f : e;
    }
}

/* Updates a row's even or odd columns. `ahead` is memory to fetch meanwhile, a vector for each of these. */
INLINE void update_line(
    bool is_finest, int parity, global Cells *own, global const Cells *north, global const Cells *south, int pairs,
    global const float *ahead)
{
    long line = parity * LINE;
    global const Cells *sides = own + LINE - line + parity;
    Cells last = sides[-1];
    _Pragma("unroll 2") for (long v = 0; v < pairs; v++) {
        PREFETCH(ahead + v * LANES);
        Cells next = sides[v];
        Cells west = parity ? last : west_of(next, last), east = parity ? east_of(last, next) : next;
        Cells sum = (north[line + v] + west) + (south[line + v] + east) + own[RESIDUALS + line + v];
        own[line + v] = WEIGH(sum, is_finest ? 0.25f : own[WEIGHTS + line + v]);
        last = next;
    }
}

/* Sizes are compared by their bits, which puts NaN on top. */
INLINE Bits larger_size(Bits largest, Cells x) { return MAX(largest, BITS_OF_SIZE(x)); }

/* Writes a finished row's columns from `first` to before `stop`. Its residuals' lines are free to work in. */
INLINE void give_row(Level level, int row, int left, int first, int stop, global Cells *kept, Bits *largest)
{
    for (long v = 0; v * PAIR < stop - left; v++) {
        Cells even = kept[v], odd = kept[LINE + v], low, high;
        low.even = even.lo, low.odd = odd.lo, high.even = even.hi, high.odd = odd.hi;
        kept[RESIDUALS + 2 * v] = low, kept[RESIDUALS + 2 * v + 1] = high;
    }
    long start = row * level.columns, count = stop - first;
    global const float *e = (global const float *)(kept + RESIDUALS) + first - left, *u = level.u + start + first;
    global float *out = level.out + start + first;
    if (count < LANES) {
        for (int i = 0; i < count; i++) {
            out[i] = level.is_finest ? u[i] + e[i] : e[i];
            largest[CHANGE] = larger_size(largest[CHANGE], e[i]);
            largest[SIZE] = larger_size(largest[SIZE], out[i]);
        }
        return;
    }
    /* Vectors are aligned with `out`, except the first and last, which overlap their neighbours. */
    for (long aligned = -((ulong)out / 4 % LANES); aligned < count; aligned += LANES) {
        long at = CLAMP(aligned, 0l, count - LANES);
        Cells cells = VECTOR_AT(e + at);
        if (level.is_finest) {
            largest[CHANGE] = larger_size(largest[CHANGE], cells);
            cells += VECTOR_AT(u + at);
            largest[SIZE] = larger_size(largest[SIZE], cells);
        }
        VECTOR_AT(out + at) = cells;
    }
}

INLINE uint largest_lane(Bits bits)
{
    uint lanes[LANES], largest = 0;
    JOIN(vstore, LANES)(bits, 0, lanes);
    UNROLL for (int i = 0; i < LANES; i++)
        largest = max(largest, lanes[i]);
    return largest;
}

/* The kept rows form a ring. */
INLINE global Cells *row_before(global Cells *row, global Cells *kept)
{
    return row == kept ? kept + (KEPT_ROWS - 1) * KEPT_ROW : row - KEPT_ROW;
}

/* One task of a correction. It writes rows `top` to before `bottom`, and columns `first` to before `stop`.
   With its halos it spans `pairs` pairs of vectors from column `left`. */
typedef struct {
    int top, bottom, first, stop, left, pairs;
} Tile;

/* Half-sweep n follows n rows behind the `row` that was just taken. Returns the row that has had them all. */
INLINE global Cells *update_rows_above(Level level, Tile tile, int row, int half_sweeps, global Cells *kept)
{
    long columns = level.columns;
    /* The rows that are read or written next. Two half-sweeps fetch half of one each. */
    global const float *coming[MAX_SWEEPS] = {
        level.g + (row + 1l) * level.g_pitch,
        level.out + (row - half_sweeps) * columns,
        (level.is_finest ? level.u : level.g) + (row + 2) * columns,
        level.under + (row / 2 + 2) * (columns / 2 + 1) - tile.left / 2};
    global Cells *south = kept + row % KEPT_ROWS * KEPT_ROW;
    for (int n = 1; n <= half_sweeps; n++) {
        global Cells *own = row_before(south, kept), *north = row_before(own, kept);
        global const float *ahead = coming[(n - 1) / 2] + tile.left + (1 - n % 2) * tile.pairs * LANES;
        bool is_needed = row - n >= MAX(tile.top - half_sweeps + n, 1) && row - n < level.rows - 1;
        if (is_needed && row % 2) /* each parity gets code of its own */
            update_line(level.is_finest, 1, own, north, south, tile.pairs, ahead);
        else if (is_needed)
            update_line(level.is_finest, 0, own, north, south, tile.pairs, ahead);
        south = own;
    }
    return south;
}

INLINE void correct_tile(
    Level level, Tile tile, int half_sweeps, int first_own, int stop_own, global Cells *kept, Bits *largest)
{
    for (int row = max(tile.top - half_sweeps, 0); row < tile.bottom + half_sweeps; row++) {
        take_row(level, row, tile.left, tile.pairs, kept + row % KEPT_ROWS * KEPT_ROW);
        global Cells *finished = update_rows_above(level, tile, row, half_sweeps, kept);
        int finished_row = row - half_sweeps;
        if (finished_row < tile.top)
            continue;
        Bits with_row[MAXIMA] = {largest[CHANGE], largest[SIZE]};
        give_row(level, finished_row, tile.left, tile.first, tile.stop, finished, with_row);
        if (finished_row >= first_own && finished_row < stop_own) {
            largest[CHANGE] = with_row[CHANGE];
            largest[SIZE] = with_row[SIZE];
        }
    }
}

INLINE void correct(
    Level level, int sweeps, int first_own, int stop_own, global uint *counters, global Cells *kept, Bits *largest)
{
    int rows = level.rows, columns = level.columns, items = get_global_size(0);
    int strips = ceil_div(max(columns - 2 * HALO, 1), STRIP_PAIRS * PAIR - 2 * HALO);
    int strip_columns = 2 * ceil_div(columns - 2 * HALO, 2 * strips);
    int bands = min(ceil_div(wanted_tasks(), strips * items) * items, ceil_div(rows, MIN_BAND_ROWS));
    for (int task; (task = next_task(counters, strips * bands)) >= 0;) {
        long band = task / strips;
        int strip = task % strips, left = strip * strip_columns, right = min(left + strip_columns + 2 * HALO, columns);
        Tile tile = {
            .top = rows * band / bands,
            .bottom = rows * (band + 1) / bands,
            .first = strip > 0 ? left + HALO : 0,
            .stop = strip < strips - 1 ? right - HALO : columns,
            .left = left,
            .pairs = ceil_div(right - left, PAIR)};
        correct_tile(level, tile, 2 * sweeps, first_own, stop_own, kept, largest);
    }
}

#define COUNTERS(level, corrects) (results + MAXIMA + (2 * (level) + (corrects)) * units)

/* Goes `down` so many levels by restriction, and from there corrects `up` so many, the last with `sweeps`.
   Only a single work-item may be given more than one step. */
kernel GROUP_OF(1) void steps(STEP_ARGUMENTS, int down, int up, global Cells *scratch, int scratch_vectors, int units)
{
    global Cells *kept = scratch + get_global_id(0) * scratch_vectors + 1;
    Bits largest[MAXIMA] = {0, 0};
    /* Level 0 is named apart, so that it gets code of its own. */
    for (; down > 0; down--, level++)
        if (level == 0)
            restrict_residual(LEVEL(0, false), COUNTERS(0, 0), kept);
        else
            restrict_residual(LEVEL(level, false), COUNTERS(level, 0), kept);
    for (; up > 0 && level > 0; up--, level--)
        correct(LEVEL(level, true), up > 1 ? MAX_SWEEPS : sweeps, 0, 0, COUNTERS(level, 1), kept, largest);
    if (up > 0) {
        correct(LEVEL(0, true), sweeps, first_own, stop_own, COUNTERS(0, 1), kept, largest);
        atomic_max(results + CHANGE, largest_lane(largest[CHANGE]));
        atomic_max(results + SIZE, largest_lane(largest[SIZE]));
    }
}
