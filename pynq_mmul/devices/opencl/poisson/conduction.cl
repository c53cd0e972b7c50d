// The steps of conduction's conjugate gradients. devices/poisson/numpy_conductor.py defines the arithmetic.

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
