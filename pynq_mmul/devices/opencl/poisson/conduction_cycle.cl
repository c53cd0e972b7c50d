// The V-cycle that preconditions conduction: a level's way down, and its way up.
//
// A work-group smooths its band in one walk down it, with each half-sweep one row behind the one before.
// The correction's latest rows are in a window of its own, which on a CPU stays in the cache.

#define RED 0
#define BLACK 1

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
