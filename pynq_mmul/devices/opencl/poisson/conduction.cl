// Conduction, for CPUs and GPUs. devices/poisson/numpy_conductor.py defines the arithmetic.
//
// A row holds its even columns and then its odd ones, so the cells of one colour are whole vectors. Zeros lie
// round each half, and above and below each grid. A work-group takes a band of rows, and its ITEMS work-items
// share each row. On a CPU there is one.
#pragma OPENCL FP_CONTRACT OFF

typedef JOIN(float, LANES) Floats;
typedef JOIN(uint, LANES) Words;
typedef JOIN(long, LANES) Longs;
typedef JOIN(float, HALF_LANES) HalfFloats;
// Vectors start at any cell. On Arm these are far cheaper than vload and vstore.
typedef Floats __attribute__((aligned(4), may_alias)) LooseFloats;
typedef HalfFloats __attribute__((aligned(4), may_alias)) LooseHalfFloats;
#if ITEMS == 1
#define LOAD(at) (*(global const LooseFloats *)(at))
#define STORE(value, at) (*(global LooseFloats *)(at) = (value))
#define LOAD_HALF(at) (*(global const LooseHalfFloats *)(at))
#define STORE_HALF(value, at) (*(global LooseHalfFloats *)(at) = (value))
#else
#define LOAD(at) JOIN(vload, LANES)(0, at)
#define STORE(value, at) JOIN(vstore, LANES)(value, 0, at)
#define LOAD_HALF(at) JOIN(vload, HALF_LANES)(0, at)
#define STORE_HALF(value, at) JOIN(vstore, HALF_LANES)(value, 0, at)
#endif
#define SIZE_OF(values) AS_FLOATS(AS_WORDS(values) & 0x7fffffffu)
#define LARGER(x, y) ((x) > (y) ? (x) : (y))
#define AS_FLOATS JOIN(as_float, LANES)
#define AS_WORDS JOIN(as_uint, LANES)

#if ITEMS == 1
#define SYNC()
#else
#define SYNC() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)
#endif
#define EACH_VECTOR(j, cells) for (int j = get_local_id(0) * LANES; j < (cells); j += ITEMS * LANES)

#define RED 0
#define BLACK 1

typedef struct {
    global float *origin; // the first cell of its first grid
    global float *lines;  // this group's own: RING_ROWS rows of the correction, as many of its change, and one more
    long grid_cells;
    int width; // of half a row, without the zeros after it
    int half_pitch;
    int top, bottom; // this group's band
} Level;

typedef struct {
    Longs dot;
    Words term, value; // without their signs, floats order as integers do
} Totals;

INLINE Level level_at(global float *memory, constant long *table, int number)
{
    constant long *entry = table + TABLE_COLUMNS * number;
    const int rows = entry[2], band = ((rows + get_num_groups(0) - 1) / get_num_groups(0) + 1) & ~1;
    Level level;
    level.origin = memory + entry[0];
    level.width = entry[3];
    level.half_pitch = level.width + LANES;
    level.grid_cells = (rows + 2L * HALF_SWEEPS) * 2 * level.half_pitch;
    level.lines = memory + entry[1] + get_group_id(0) * (2L * RING_ROWS + 1) * 2 * level.half_pitch;
    level.top = min((int)get_group_id(0) * band, rows);
    level.bottom = min(level.top + band, rows);
    return level;
}

// The even (0) or the odd (1) columns of a row.
INLINE global float *cells(Level level, int grid, int row, int odd)
{
    return level.origin + grid * level.grid_cells + (2L * row + odd) * level.half_pitch;
}

INLINE global float *line(global float *ring, Level level, int row, int odd)
{
    return ring + (2L * (row & (RING_ROWS - 1)) + odd) * level.half_pitch;
}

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

INLINE Floats pull(Level level, global float *ring, int row, int odd, int j)
{
    const global float *beside = line(ring, level, row, !odd) + j + odd;
    const Floats own = LOAD(cells(level, FACES, row, odd) + j);
    const Floats west = east_face(LOAD(cells(level, FACES, row, !odd) + j + odd - 1)) * LOAD(beside - 1);
    const Floats north =
        south_face(LOAD(cells(level, FACES, row - 1, odd) + j)) * LOAD(line(ring, level, row - 1, odd) + j);
    const Floats south = south_face(own) * LOAD(line(ring, level, row + 1, odd) + j);
    return (west + east_face(own) * LOAD(beside)) + (north + south);
}

INLINE Floats relaxed(Level level, int row, int odd, int j)
{
    const Floats total = pull(level, level.lines, row, odd, j) + LOAD(cells(level, R, row, odd) + j);
    return flushed(total * LOAD(cells(level, RECIPROCAL, row, odd) + j));
}

// A band's half-sweeps follow each other a row apart, and each reaches one row less beyond the band.
INLINE bool is_within(Level level, int row, int reach)
{
    return row >= level.top - reach;
}

INLINE void relax(Level level, int row, int colour, int reach)
{
    const int odd = (row + colour) & 1;
    if (is_within(level, row, reach)) {
        EACH_VECTOR(j, level.width)
            STORE(relaxed(level, row, odd, j), line(level.lines, level, row, odd) + j);
    }
    SYNC();
}

// Smooths from zero, keeps the red cells in SMOOTHED, and gives the next level its residual.
INLINE void go_down(Level level, Level next)
{
    global float *changes = level.lines + 2L * RING_ROWS * level.half_pitch;
    global float *upper = changes + 2L * RING_ROWS * level.half_pitch;
    for (int first = level.top - HALF_SWEEPS; first < level.bottom + HALF_SWEEPS; first++) {
        int row = first, odd = row & 1;
        EACH_VECTOR(j, level.width) {
            const Floats e = LOAD(cells(level, R, row, odd) + j) * LOAD(cells(level, RECIPROCAL, row, odd) + j);
            STORE(flushed(e), line(level.lines, level, row, odd) + j);
        }
        SYNC();
        for (int turn = 1; turn < HALF_SWEEPS - 1; turn++)
            relax(level, first - turn, turn & 1, HALF_SWEEPS - turn);

        row = first - (HALF_SWEEPS - 1);
        odd = (row + BLACK) & 1;
        if (is_within(level, row, 1)) {
            EACH_VECTOR(j, level.width) {
                const Floats change = relaxed(level, row, odd, j) - LOAD(line(level.lines, level, row, odd) + j);
                STORE(change, line(changes, level, row, odd) + j);
            }
        }
        SYNC();

        row--;
        if (is_within(level, row, 0)) {
            EACH_VECTOR(j, level.width) {
                STORE(LOAD(line(level.lines, level, row, odd) + j), cells(level, SMOOTHED, row, odd) + j);
                const Floats residual = pull(level, changes, row, odd, j);
                if (odd) {
                    const Floats sum = LOAD(upper + j) + residual;
                    STORE_HALF(sum.even, cells(next, R, row / 2, 0) + j / 2);
                    STORE_HALF(sum.odd, cells(next, R, row / 2, 1) + j / 2);
                } else {
                    STORE(residual, upper + j);
                }
            }
        }
        SYNC();
    }
}

// Adds the next level's correction to the red cells, and smooths that into Z.
INLINE void go_up(Level level, Level next, bool is_finest, float scale, Totals *totals)
{
    for (int first = level.top - HALF_SWEEPS; first < level.bottom + HALF_SWEEPS; first++) {
        EACH_VECTOR(j, level.width) {
            Floats correction;
            correction.even = LOAD_HALF(cells(next, Z, first >> 1, 0) + j / 2);
            correction.odd = LOAD_HALF(cells(next, Z, first >> 1, 1) + j / 2);
            const Floats e = LOAD(cells(level, SMOOTHED, first, first & 1) + j) + correction;
            STORE(e, line(level.lines, level, first, first & 1) + j);
        }
        SYNC();
        for (int turn = 1; turn <= HALF_SWEEPS; turn++)
            relax(level, first - turn, turn & 1, HALF_SWEEPS - turn);

        const int row = first - HALF_SWEEPS;
        for (int odd = 0; odd < 2 && is_within(level, row, 0); odd++) {
            EACH_VECTOR(j, level.width) {
                const Floats z = LOAD(line(level.lines, level, row, odd) + j);
                STORE(z, cells(level, Z, row, odd) + j);
                if (is_finest)
                    count(totals, z, z * LOAD(cells(level, R, row, odd) + j), scale);
            }
        }
        SYNC();
    }
}

// Sets Q to the inflow of P, or to the residual of U.
INLINE void take_inflow(Level level, int grid, float scale, Totals *totals)
{
    for (int row = level.top; row < level.bottom; row++) {
        for (int odd = 0; odd < 2; odd++) {
            EACH_VECTOR(j, level.width) {
                const global float *beside = cells(level, grid, row, !odd) + j + odd;
                const Floats v = LOAD(cells(level, grid, row, odd) + j), loss = LOAD(cells(level, LOSS, row, odd) + j);
                const Floats east = LOAD(cells(level, EAST, row, odd) + j) * (LOAD(beside) - v);
                const Floats west = LOAD(cells(level, EAST, row, !odd) + j + odd - 1) * (v - LOAD(beside - 1));
                const Floats south =
                    LOAD(cells(level, SOUTH, row, odd) + j) * (LOAD(cells(level, grid, row + 1, odd) + j) - v);
                const Floats north =
                    LOAD(cells(level, SOUTH, row - 1, odd) + j) * (v - LOAD(cells(level, grid, row - 1, odd) + j));
                Floats q = ((east - west) + (south - north)) - loss * v;
                if (grid == U)
                    q += LOAD(cells(level, F, row, odd) + j);
                q = loss < 0 ? (Floats)0 : q;
                STORE(q, cells(level, Q, row, odd) + j);
                count(totals, v, grid == U ? q : v * q, scale);
            }
        }
    }
}

// The steps that treat each cell alone. They run on through the zeros, which stay zero.
INLINE void update_cells(Level level, int step, float alpha, float beta)
{
    for (int row = level.top; row < level.bottom; row++) {
        global float *u = cells(level, U, row, 0), *x = cells(level, X, row, 0), *r = cells(level, R, row, 0);
        global float *z = cells(level, Z, row, 0), *p = cells(level, P, row, 0), *q = cells(level, Q, row, 0);
        EACH_VECTOR(j, 2 * level.half_pitch) {
            if (step == UPDATE_RESIDUAL) {
                STORE(LOAD(r + j) + flushed(alpha * LOAD(q + j)), r + j);
            } else if (step == UPDATE_DIRECTION) {
                STORE(LOAD(x + j) + flushed(alpha * LOAD(p + j)), x + j);
                STORE(LOAD(z + j) + flushed(beta * LOAD(p + j)), p + j);
            } else if (step == FOLD) {
                STORE(LOAD(u + j) + (LOAD(x + j) + flushed(alpha * LOAD(p + j))), u + j);
                STORE((Floats)0, x + j);
                STORE((Floats)0, r + j);
            } else { // BEGIN
                STORE(flushed(LOAD(u + j)), u + j);
                STORE(flushed(LOAD(cells(level, F, row, 0) + j)), cells(level, F, row, 0) + j);
                STORE((Floats)0, x + j);
                STORE((Floats)0, p + j);
            }
        }
    }
}

// Runs some of the `program`, which is pairs of a step and its level. Several need a single work-group.
// Each work-item gives its own totals.
kernel GROUP_OF(ITEMS) void run_steps(global float *memory, constant long *table, constant int *program,
                                      global long *results, int first, int stop, float alpha, float beta, float scale)
{
    Totals totals = {(Longs)0, (Words)0, (Words)0};
    for (int at = first; at < stop; at++) {
        const int step = program[2 * at], number = program[2 * at + 1];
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

    long dots[LANES];
    uint terms[LANES], values[LANES];
    JOIN(vstore, LANES)(totals.dot, 0, dots);
    JOIN(vstore, LANES)(totals.term, 0, terms);
    JOIN(vstore, LANES)(totals.value, 0, values);
    for (int lane = 1; lane < LANES; lane++) {
        dots[0] = (ulong)dots[0] + (ulong)dots[lane];
        terms[0] = max(terms[0], terms[lane]);
        values[0] = max(values[0], values[lane]);
    }
    vstore2((long2)(dots[0], upsample(values[0], terms[0])), get_global_id(0), results);
}

// Copies a grid in its usual order into one of a level's, or back.
kernel GROUP_OF(ITEMS) void exchange(global float *memory, constant long *table, global float *plain, int number,
                                     int grid, int rows, int columns, int is_read)
{
    const Level level = level_at(memory, table, number);
    for (int row = level.top; row < min(level.bottom, rows); row++) {
        global float *given = plain + (long)row * columns;
        global float *even = cells(level, grid, row, 0), *odd = cells(level, grid, row, 1);
        EACH_VECTOR(j, columns / LANES * LANES) {
            if (is_read) {
                Floats words;
                words.even = LOAD_HALF(even + j / 2);
                words.odd = LOAD_HALF(odd + j / 2);
                STORE(words, given + j);
            } else {
                const Floats words = LOAD(given + j);
                STORE_HALF(words.even, even + j / 2);
                STORE_HALF(words.odd, odd + j / 2);
            }
        }
        for (int j = columns / LANES * LANES + get_local_id(0); j < columns; j += ITEMS) {
            global float *held = (j & 1 ? odd : even) + j / 2;
            *(is_read ? given + j : held) = *(is_read ? held : given + j);
        }
    }
}
