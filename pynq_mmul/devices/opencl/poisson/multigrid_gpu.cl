/* Multigrid for GPUs. A restriction has a work-item for each coarse cell.

   In a correction, a work-group walks down a strip of the level, two columns a work-item, and passes each row
   through all the half-sweeps in registers. Each of those is one row behind the last, so in one turn they all
   update the same column. Strips and bands overlap by HALO cells, which come out wrong and are dropped.

   The smallest levels take less time than a launch does, so one work-group does all their steps in one. */

#define SIZE_OF fabs

/* Gives a cell's residual and weight. Both are zero at fixed cells, and outside the level. */
INLINE float residual(Level level, int row, int column, float *weight)
{
    int columns = level.columns;
    int inner_row = clamp(row, 1, level.rows - 2), inner_column = clamp(column, 1, columns - 2);
    float r = level.g[inner_row * level.g_pitch + inner_column];
    float given = level.weights[weights_of(level, inner_row) + inner_column];
    bool is_free = row == inner_row && column == inner_column && !isnan(r);
    if (level.is_finest) {
        global const float *u = level.u + inner_row * columns + inner_column;
        r += LAPLACIAN(u[-columns], u[-1], u[0], u[1], u[columns]);
    }
    *weight = is_free ? given : 0.0f;
    return is_free ? r : 0.0f;
}

/* Sets a cell of the next level's g, if it is one in an inner row. `index` counts from the first of those. */
INLINE void restrict_cell(Level own, int index)
{
    int pitch = own.columns / 2 + 1, cell = pitch + index, row = cell / pitch, column = cell % pitch;
    if (row >= own.rows / 2)
        return;
    float sums[3];
    UNROLL for (int i = 0; i < 3; i++) {
        float weighted[3];
        UNROLL for (int j = 0; j < 3; j++) {
            float weight, r = residual(own, 2 * row + i - 1, 2 * column + j - 1, &weight);
            weighted[j] = WEIGH(r, weight);
        }
        sums[i] = WEIGHTED_SUM(weighted[0], weighted[1], weighted[2]);
    }
    own.under[cell] = WEIGHTED_SUM(sums[0], sums[1], sums[2]);
}

kernel GROUP_OF(ITEMS) void restrict_residual(STEP_ARGUMENTS) { restrict_cell(LEVEL(level, false), get_global_id(0)); }

/* The next level's correction at a black cell, whose row and column have this parity. */
INLINE float interpolated(Level level, int row, int column, int parity)
{
    if (!level.has_next)
        return 0;
    int pitch = level.columns / 2 + 1;
    global const float *at =
        level.under + clamp(row, 0, level.rows - 2) / 2 * pitch + clamp(column, 0, level.columns - 2) / 2;
    float sum = parity ? (at[0] + at[pitch]) + (at[1] + at[pitch + 1]) : at[0];
    return parity ? WEIGH(sum, 0.25f) : sum;
}

/* What a work-item takes in for one row: its two cells' residuals and weights, and its black cell's start. */
typedef struct {
    float r[2], weights[2], e;
} Row;

INLINE Row take_row(Level level, int row, int column, int parity)
{
    Row taken;
    UNROLL for (int i = 0; i < 2; i++)
        taken.r[i] = residual(level, row, column + i, taken.weights + i);
    float e = interpolated(level, row, column, parity);
    taken.e = taken.weights[parity] != 0 ? e : 0.0f;
    return taken;
}

kernel GROUP_OF(ITEMS) void correct(STEP_ARGUMENTS, int band_rows)
{
    /* What each stage gave in the last turn. Two copies make one barrier a row enough. */
    local float given[2][HALF_SWEEPS][ITEMS];
    local uint group_largest[MAXIMA];

    Level own = LEVEL(level, true);
    int item = get_local_id(0), strip = 2 * (ITEMS - HALO), strips = (own.columns + strip - 1) / strip;
    int column = (int)get_group_id(0) % strips * strip + 2 * item - HALO;
    int top = (int)get_group_id(0) / strips * band_rows, bottom = min(top + band_rows, own.rows);
    bool owned = 2 * item >= HALO && 2 * item < 2 * ITEMS - HALO;
    if (item < MAXIMA)
        group_largest[item] = 0;

    /* Stage 0 interpolates, and stage s is half-sweep s. e[p][s] is its last value in the column of parity p. */
    float e[2][HALF_SWEEPS + 1] = {{0}};
    Row rows[HALF_SWEEPS + 1] = {{{0}}};
    uint largest[MAXIMA] = {0, 0};
    for (int even_row = top - HALF_SWEEPS; even_row < bottom + HALF_SWEEPS; even_row += 2) {
        Row coming[2] = {take_row(own, even_row, column, 0), take_row(own, even_row + 1, column, 1)};
        UNROLL for (int parity = 0; parity < 2; parity++) {
            UNROLL for (int stage = HALF_SWEEPS; stage > 0; stage--) {
                rows[stage] = rows[stage - 1];
                given[parity][stage - 1][item] = e[1 - parity][stage - 1];
            }
            rows[0] = coming[parity];
            barrier(CLK_LOCAL_MEM_FENCE);

            /* One of a cell's side neighbours is the work-item's other column, and one is the next work-item's. */
            int neighbour = clamp(item + 2 * parity - 1, 0, ITEMS - 1);
            float fresh[HALF_SWEEPS + 1] = {rows[0].e};
            UNROLL for (int stage = 1; stage <= HALF_SWEEPS; stage++) {
                float near = e[1 - parity][stage - 1], far = given[parity][stage - 1][neighbour];
                float north_west = e[parity][stage - 1] + (parity ? near : far);
                float sum = north_west + (fresh[stage - 1] + (parity ? far : near)) + rows[stage].r[parity];
                fresh[stage] = WEIGH(sum, rows[stage].weights[parity]);
                if (stage > 2 * sweeps) /* a short correction's last stages keep their cells' values */
                    fresh[stage] = e[parity][max(stage - 2, 0)];
            }
            UNROLL for (int stage = 0; stage <= HALF_SWEEPS; stage++)
                e[parity][stage] = fresh[stage];

            /* This row has now had its last half-sweep. */
            int row = even_row + parity - HALF_SWEEPS;
            UNROLL for (int i = 0; i < 2; i++) {
                if (!owned || row < top || row >= bottom || column + i >= own.columns)
                    continue;
                int at = row * own.columns + column + i;
                float change = e[i][HALF_SWEEPS - (i != parity)], value = level ? change : u[at] + change;
                own.out[at] = value;
                if (row >= first_own && row < stop_own) {
                    largest[CHANGE] = max(largest[CHANGE], as_uint(change) & 0x7fffffffu);
                    largest[SIZE] = max(largest[SIZE], as_uint(value) & 0x7fffffffu);
                }
            }
        }
    }

    if (level == 0) {
        for (int i = 0; i < MAXIMA; i++)
            atomic_max(group_largest + i, largest[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < MAXIMA)
            atomic_max(results + item, group_largest[item]);
    }
}

/* A half-sweep over a coarse level's correction, in place. Half-sweep 0 interpolates. */
INLINE void small_half_sweep(Level level, int number)
{
    int columns = level.columns;
    for (int cell = get_local_id(0); cell < level.rows * columns; cell += get_local_size(0)) {
        int row = cell / columns, column = cell % columns;
        float weight, r = residual(level, row, column, &weight);
        bool is_updated = weight != 0 && (row + column) % 2 == number % 2;
        global float *e = level.out + cell;
        if (number == 0) {
            *e = is_updated ? interpolated(level, row, column, row % 2) : 0.0f;
        } else if (is_updated) {
            float sum = (e[-columns] + e[-1]) + (e[columns] + e[1]) + r;
            *e = WEIGH(sum, weight);
        }
    }
}

/* Goes `down` so many coarse levels by restriction, and from there corrects `up` so many, the last with `sweeps`. */
kernel void small_steps(STEP_ARGUMENTS, int down, int up)
{
    for (int done = 0; done < down; done++) {
        Level own = LEVEL(level + done, false);
        for (int index = get_local_id(0); index < own.rows / 2 * (own.columns / 2 + 1); index += get_local_size(0))
            restrict_cell(own, index);
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
    for (int done = 0; done < up; done++) {
        Level own = LEVEL(level + down - done, true);
        for (int number = 0; number <= 2 * (done + 1 < up ? MAX_SWEEPS : sweeps); number++) {
            small_half_sweep(own, number);
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
    }
}
