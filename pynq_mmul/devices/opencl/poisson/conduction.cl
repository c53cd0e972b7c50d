// Conduction, for CPUs and GPUs. devices/poisson/numpy_conductor.py defines the arithmetic.
//
// A row holds its even columns and then its odd ones, so the cells of one colour are whole vectors. Zeros lie
// round each half, and above and below each grid.
//
// A work-group takes a band of a level's rows. It smooths them in one walk down the band, STRIDE rows a turn,
// with each half-sweep one row behind the one before. The correction's latest rows are in a window of its own.
// On a CPU a group is one work-item and a turn is one row, so the window stays in the cache. On a GPU a turn is
// many rows, whose vectors the ITEMS work-items share.
#pragma OPENCL FP_CONTRACT OFF

typedef JOIN(float, LANES) Floats;
typedef JOIN(uint, LANES) Words;
typedef JOIN(long, LANES) Longs;
typedef JOIN(float, HALF_LANES) HalfFloats;

#define AS_FLOATS JOIN(as_float, LANES)
#define AS_WORDS JOIN(as_uint, LANES)
#define SIZE_OF(values) AS_FLOATS(AS_WORDS(values) & 0x7fffffffu)
#define LARGER(x, y) ((x) > (y) ? (x) : (y))

// Vectors start at any cell. EACH_VECTOR visits this work-item's share of some rows, each `cells` long.
#if ITEMS == 1
// On Arm these pointers are far cheaper than vload and vstore.
typedef Floats __attribute__((aligned(4), may_alias)) UnalignedFloats;
typedef HalfFloats __attribute__((aligned(4), may_alias)) UnalignedHalfFloats;
#define LOAD(at) (*(global const UnalignedFloats *)(at))
#define STORE(value, at) (*(global UnalignedFloats *)(at) = (value))
#define LOAD_HALF(at) (*(global const UnalignedHalfFloats *)(at))
#define STORE_HALF(value, at) (*(global UnalignedHalfFloats *)(at) = (value))
#define SYNC()
#define EACH_VECTOR(row, j, rows, cells)                                                                               \
    for (int row = (rows).first; row < (rows).stop; row++)                                                             \
        for (int j = 0; j < (cells); j += LANES)
#else
#define LOAD(at) JOIN(vload, LANES)(0, at)
#define STORE(value, at) JOIN(vstore, LANES)(value, 0, at)
#define LOAD_HALF(at) JOIN(vload, HALF_LANES)(0, at)
#define STORE_HALF(value, at) JOIN(vstore, HALF_LANES)(value, 0, at)
#define SYNC() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)
#define ITEMS_PER_ROW (ITEMS / STRIDE)
#define EACH_VECTOR(row, j, rows, cells)                                                                               \
    for (int row = (rows).first + (int)get_local_id(0) / ITEMS_PER_ROW; row < (rows).stop; row += STRIDE)              \
        for (int j = (int)get_local_id(0) % ITEMS_PER_ROW * LANES; j < (cells); j += ITEMS_PER_ROW * LANES)
#endif

#define RED 0
#define BLACK 1

typedef struct {
    int first, stop;
} Rows;

// Where a level lies, as conduction.py's TableRow. The first two are offsets in `memory`.
typedef struct {
    long grids, windows, rows, width;
} TableRow;

// A level as one work-group sees it.
typedef struct {
    global float *grids;      // the first cell of the first one
    global float *correction; // the group's window on it
    global float *change;     // and on the change that the last half-sweep made to it
    long grid_cells;
    int width; // of half a row, without the zeros after it
    int half_pitch;
    Rows band; // it starts and stops on even rows
} Level;

typedef struct {
    Longs dot;
    Words term, value; // without their signs, floats order as integers do
} Totals;

INLINE Level level_at(global float *memory, constant TableRow *table, int number)
{
    const TableRow entry = table[number];
    const int rows = entry.rows, group = get_group_id(0), groups = get_num_groups(0);
    const int band_rows = (rows / 2 + groups - 1) / groups * 2;
    Level level;
    level.grids = memory + entry.grids;
    level.width = entry.width;
    level.half_pitch = level.width + LANES;
    level.grid_cells = (rows + 2L * HALF_SWEEPS) * 2 * level.half_pitch;
    const long window_cells = 2L * WINDOW_ROWS * level.half_pitch;
    level.correction = memory + entry.windows + 2 * group * window_cells;
    level.change = level.correction + window_cells;
    level.band.first = MIN(group * band_rows, rows);
    level.band.stop = MIN(level.band.first + band_rows, rows);
    return level;
}

// The even (0) or the odd (1) columns of a row.
INLINE global float *cells(Level level, int grid, int row, int odd)
{
    return level.grids + grid * level.grid_cells + (2L * row + odd) * level.half_pitch;
}

INLINE global float *in_window(global float *window, Level level, int row, int odd)
{
    return window + (2L * (row & (WINDOW_ROWS - 1)) + odd) * level.half_pitch;
}

// Which half of a row holds its cells of this colour.
INLINE int half_of(int colour, int row)
{
    return (row + colour) & 1;
}

// The rows that a stage works on in the turn that starts at `front`, if it runs `lag` rows behind. Wrong values
// come in from a band's ends by a row in each half-sweep, so each stage reaches one row less beyond them.
INLINE Rows rows_in_turn(Level level, int front, int lag)
{
    const int reach = HALF_SWEEPS - lag;
    const Rows rows = {LARGER(front - lag, level.band.first - reach), MIN(front - lag + STRIDE, level.band.stop + reach)};
    return rows;
}

#define EACH_TURN(front, level)                                                                                        \
    for (int front = level.band.first - HALF_SWEEPS; front < level.band.stop + HALF_SWEEPS; front += STRIDE)

INLINE Floats flushed(Floats values)
{
    return SIZE_OF(values) < MIN_VALUE ? (Floats)0 : values;
}

INLINE void count(Totals *totals, Floats values, Floats terms, float scale)
{
    const Floats units = terms * scale;
    totals->dot += JOIN(convert_long, LANES)(SIZE_OF(units) < MAX_TERM ? units : (Floats)0);
    totals->term = LARGER(totals->term, AS_WORDS(SIZE_OF(terms)));
    totals->value = LARGER(totals->value, AS_WORDS(SIZE_OF(values)));
}

// FACES holds two bfloat16 a cell: the conductance to the south, above that to the east.
INLINE Floats east_face(Floats faces)
{
    return AS_FLOATS(AS_WORDS(faces) << 16);
}

INLINE Floats south_face(Floats faces)
{
    return AS_FLOATS(AS_WORDS(faces) & 0xffff0000u);
}

// The sum of the neighbours' values in a window, each times the conductance of the face between.
INLINE Floats neighbour_sum(Level level, global float *window, int row, int odd, int j)
{
    const global float *beside = in_window(window, level, row, !odd) + j + odd;
    const Floats own_faces = LOAD(cells(level, FACES, row, odd) + j);
    const Floats west_faces = LOAD(cells(level, FACES, row, !odd) + j + odd - 1);
    const Floats north_faces = LOAD(cells(level, FACES, row - 1, odd) + j);
    const Floats west = east_face(west_faces) * LOAD(beside - 1);
    const Floats east = east_face(own_faces) * LOAD(beside);
    const Floats north = south_face(north_faces) * LOAD(in_window(window, level, row - 1, odd) + j);
    const Floats south = south_face(own_faces) * LOAD(in_window(window, level, row + 1, odd) + j);
    return (west + east) + (north + south);
}

INLINE Floats relaxed(Level level, int row, int odd, int j)
{
    const Floats total = neighbour_sum(level, level.correction, row, odd, j) + LOAD(cells(level, R, row, odd) + j);
    return flushed(total * LOAD(cells(level, RECIPROCAL, row, odd) + j));
}

INLINE void half_sweep(Level level, Rows rows, int colour)
{
    EACH_VECTOR(row, j, rows, level.width) {
        const int odd = half_of(colour, row);
        STORE(relaxed(level, row, odd, j), in_window(level.correction, level, row, odd) + j);
    }
    SYNC();
}

// The first half-sweep on the way down, in which the neighbours are zero.
INLINE void start_from_zero(Level level, Rows rows)
{
    EACH_VECTOR(row, j, rows, level.width) {
        const int odd = half_of(RED, row);
        const Floats e = LOAD(cells(level, R, row, odd) + j) * LOAD(cells(level, RECIPROCAL, row, odd) + j);
        STORE(flushed(e), in_window(level.correction, level, row, odd) + j);
    }
    SYNC();
}

// The last one. The way up overwrites the black cells before it reads them, so only their change is kept.
INLINE void find_change(Level level, Rows rows)
{
    EACH_VECTOR(row, j, rows, level.width) {
        const int odd = half_of(BLACK, row);
        const Floats before = LOAD(in_window(level.correction, level, row, odd) + j);
        STORE(relaxed(level, row, odd, j) - before, in_window(level.change, level, row, odd) + j);
    }
    SYNC();
}

// Keeps the red cells for the way up, and sums the residuals of each two into the next level's R.
// A pair of rows is done in the turn of its odd one.
INLINE void restrict_residual(Level level, Level next, Rows rows)
{
    const Rows pairs = {rows.first >> 1, rows.stop >> 1};
    EACH_VECTOR(pair, j, pairs, level.width) {
        Floats residuals[2];
        UNROLL for (int odd = 0; odd < 2; odd++) {
            const int row = 2 * pair + odd;
            STORE(LOAD(in_window(level.correction, level, row, odd) + j), cells(level, SMOOTHED, row, odd) + j);
            residuals[odd] = neighbour_sum(level, level.change, row, odd, j);
        }
        const Floats sum = residuals[0] + residuals[1];
        STORE_HALF(sum.even, cells(next, R, pair, 0) + j / 2);
        STORE_HALF(sum.odd, cells(next, R, pair, 1) + j / 2);
    }
    SYNC();
}

INLINE void go_down(Level level, Level next)
{
    EACH_TURN(front, level) {
        start_from_zero(level, rows_in_turn(level, front, 0));
        for (int lag = 1; lag < HALF_SWEEPS - 1; lag++)
            half_sweep(level, rows_in_turn(level, front, lag), lag % 2 ? BLACK : RED);
        find_change(level, rows_in_turn(level, front, HALF_SWEEPS - 1));
        restrict_residual(level, next, rows_in_turn(level, front, HALF_SWEEPS));
    }
}

// Starts the red cells from those of the way down, plus the next level's correction.
INLINE void start_from_next_level(Level level, Level next, Rows rows)
{
    EACH_VECTOR(row, j, rows, level.width) {
        const int odd = half_of(RED, row);
        Floats coarse;
        coarse.even = LOAD_HALF(cells(next, Z, row >> 1, 0) + j / 2);
        coarse.odd = LOAD_HALF(cells(next, Z, row >> 1, 1) + j / 2);
        STORE(LOAD(cells(level, SMOOTHED, row, odd) + j) + coarse, in_window(level.correction, level, row, odd) + j);
    }
    SYNC();
}

INLINE void keep_correction(Level level, Rows rows, bool is_counted, float scale, Totals *totals)
{
    for (int odd = 0; odd < 2; odd++) {
        EACH_VECTOR(row, j, rows, level.width) {
            const Floats z = LOAD(in_window(level.correction, level, row, odd) + j);
            STORE(z, cells(level, Z, row, odd) + j);
            if (is_counted)
                count(totals, z, z * LOAD(cells(level, R, row, odd) + j), scale);
        }
    }
    SYNC();
}

INLINE void go_up(Level level, Level next, bool is_finest, float scale, Totals *totals)
{
    EACH_TURN(front, level) {
        start_from_next_level(level, next, rows_in_turn(level, front, 0));
        for (int lag = 1; lag <= HALF_SWEEPS; lag++)
            half_sweep(level, rows_in_turn(level, front, lag), lag % 2 ? BLACK : RED);
        keep_correction(level, rows_in_turn(level, front, HALF_SWEEPS), is_finest, scale, totals);
    }
}

// The heat that flows into a vector of a grid's cells through their four faces.
INLINE Floats net_flux(Level level, int grid, int row, int odd, int j)
{
    const global float *beside = cells(level, grid, row, !odd) + j + odd;
    const Floats own = LOAD(cells(level, grid, row, odd) + j);
    const Floats above = LOAD(cells(level, grid, row - 1, odd) + j);
    const Floats below = LOAD(cells(level, grid, row + 1, odd) + j);
    const Floats east = LOAD(cells(level, EAST, row, odd) + j) * (LOAD(beside) - own);
    const Floats west = LOAD(cells(level, EAST, row, !odd) + j + odd - 1) * (own - LOAD(beside - 1));
    const Floats south = LOAD(cells(level, SOUTH, row, odd) + j) * (below - own);
    const Floats north = LOAD(cells(level, SOUTH, row - 1, odd) + j) * (own - above);
    return (east - west) + (south - north);
}

// Sets Q to the inflow of P, or to the residual of U.
INLINE void take_inflow(Level level, int grid, float scale, Totals *totals)
{
    EACH_VECTOR(row, j, level.band, level.width) {
        UNROLL for (int odd = 0; odd < 2; odd++) {
            const Floats values = LOAD(cells(level, grid, row, odd) + j);
            const Floats loss = LOAD(cells(level, LOSS, row, odd) + j);
            Floats q = net_flux(level, grid, row, odd, j) - loss * values;
            if (grid == U)
                q += LOAD(cells(level, F, row, odd) + j);
            q = loss < 0 ? (Floats)0 : q; // at the held cells
            STORE(q, cells(level, Q, row, odd) + j);
            count(totals, values, grid == U ? q : values * q, scale);
        }
    }
}

// The steps that treat each cell alone. They run on through the zeros, which stay zero.
INLINE void update_cells(Level level, int step, float alpha, float beta)
{
    EACH_VECTOR(row, j, level.band, 2 * level.half_pitch) {
#define AT(grid) (cells(level, grid, row, 0) + j)
        if (step == UPDATE_RESIDUAL) {
            STORE(LOAD(AT(R)) + flushed(alpha * LOAD(AT(Q))), AT(R));
        } else if (step == UPDATE_DIRECTION) {
            STORE(LOAD(AT(X)) + flushed(alpha * LOAD(AT(P))), AT(X));
            STORE(LOAD(AT(Z)) + flushed(beta * LOAD(AT(P))), AT(P));
        } else if (step == UPDATE_GUESS) {
            STORE(LOAD(AT(U)) + (LOAD(AT(X)) + flushed(alpha * LOAD(AT(P)))), AT(U));
            STORE((Floats)0, AT(X));
            STORE((Floats)0, AT(R));
        } else { // BEGIN
            STORE(flushed(LOAD(AT(U))), AT(U));
            STORE(flushed(LOAD(AT(F))), AT(F));
            STORE((Floats)0, AT(X));
            STORE((Floats)0, AT(P));
        }
#undef AT
    }
}

// Totals in the form of conductor.py's TOTALS.
typedef struct {
    ulong dot; // unsigned, so that it may wrap round
    uint term, value;
} Result;

INLINE Result combined(Result x, Result y)
{
    const Result both = {x.dot + y.dot, LARGER(x.term, y.term), LARGER(x.value, y.value)};
    return both;
}

INLINE Result over_lanes(Totals totals)
{
    long dots[LANES];
    uint terms[LANES], values[LANES];
    JOIN(vstore, LANES)(totals.dot, 0, dots);
    JOIN(vstore, LANES)(totals.term, 0, terms);
    JOIN(vstore, LANES)(totals.value, 0, values);
    Result result = {0, 0, 0};
    for (int lane = 0; lane < LANES; lane++) {
        const Result own = {dots[lane], terms[lane], values[lane]};
        result = combined(result, own);
    }
    return result;
}

// Runs the entries of the `program` from `first` to `stop`. Each is a step and its level. Work-groups cannot wait
// for each other, so a launch of several runs one entry. Each work-group gives its own result.
kernel GROUP_OF(ITEMS) void run_steps(global float *memory, constant TableRow *table, constant int2 *program,
                                      global Result *results, int first, int stop, float alpha, float beta, float scale)
{
    local Result parts[ITEMS];
    Totals totals = {(Longs)0, (Words)0, (Words)0};
    for (int at = first; at < stop; at++) {
        const int step = program[at].x, number = program[at].y;
        const Level level = level_at(memory, table, number), next = level_at(memory, table, number + 1);
        if (step == GO_DOWN) {
            go_down(level, next);
        } else if (step == GO_UP) {
            go_up(level, next, number == 0, scale, &totals);
        } else if (step == TAKE_INFLOW) {
            take_inflow(level, P, scale, &totals);
        } else if (step == TAKE_RESIDUAL) {
            take_inflow(level, U, 0, &totals);
        } else {
            update_cells(level, step, alpha, beta);
        }
        SYNC();
    }

    const int item = get_local_id(0);
    parts[item] = over_lanes(totals);
    for (int left = ITEMS / 2; left > 0; left /= 2) {
        SYNC();
        if (item < left)
            parts[item] = combined(parts[item], parts[item + left]);
    }
    if (item == 0)
        results[get_group_id(0)] = parts[0];
}

// Copies a `plain` array, whose columns are in their usual order, into one of a level's grids, or back.
kernel GROUP_OF(ITEMS) void copy_grid(global float *memory, constant TableRow *table, global float *plain, int number,
                                      int grid, int rows, int columns, int is_read)
{
    const Level level = level_at(memory, table, number);
    const Rows band = {level.band.first, MIN(level.band.stop, rows)};
    EACH_VECTOR(row, j, band, columns) {
        global float *given = plain + (long)row * columns + j;
        global float *even = cells(level, grid, row, 0) + j / 2, *odd = cells(level, grid, row, 1) + j / 2;
        if (j + LANES > columns) {
            for (int lane = 0; lane < columns - j; lane++) {
                global float *kept = (lane & 1 ? odd : even) + lane / 2;
                if (is_read)
                    given[lane] = *kept;
                else
                    *kept = given[lane];
            }
        } else if (is_read) {
            Floats values;
            values.even = LOAD_HALF(even);
            values.odd = LOAD_HALF(odd);
            STORE(values, given);
        } else {
            const Floats values = LOAD(given);
            STORE_HALF(values.even, even);
            STORE_HALF(values.odd, odd);
        }
    }
}
