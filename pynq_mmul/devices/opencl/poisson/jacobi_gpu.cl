/* Jacobi for GPUs. A work-group walks down a strip of the grid, one vector a work-item, and passes each row
   through a chain of STAGES sweeps held in registers. A stage gives out the row before the one it takes in.

   Strips and bands overlap by STAGES cells, which come out wrong and are dropped. With fewer sweeps than
   stages, the first stages pass their rows on unchanged. */

#define HALO ((STAGES + LANES - 1) / LANES)

kernel GROUP_OF(ITEMS) void sweep(SWEEP_ARGUMENTS)
{
    /* For each stage, what a work-item's two neighbours need. Two copies make one barrier a row enough. */
    local float firsts[2][STAGES][ITEMS], lasts[2][STAGES][ITEMS];
    local uint group_change;

    int item = get_local_id(0), vectors = (columns + LANES - 1) / LANES;
    int strips = (vectors + ITEMS - 2 * HALO - 1) / (ITEMS - 2 * HALO);
    int vector = (int)get_group_id(0) % strips * (ITEMS - 2 * HALO) + item - HALO;
    int top = 1 + (int)get_group_id(0) / strips * band_rows, bottom = min(top + band_rows, rows - 1);
    int east = min(item + 1, ITEMS - 1), west = max(item - 1, 0), nearest = clamp(vector, 0, vectors - 1);
    bool owned = item >= HALO && item < ITEMS - HALO && vector < vectors;
    Mask fixed = fixed_cells(vector, columns);
    if (item == 0)
        group_change = 0;

    Cells centres[STAGES], pairs[STAGES], sources[STAGES];
    UNROLL for (int stage = 0; stage < STAGES; stage++)
        centres[stage] = pairs[stage] = sources[stage] = hidden_zero(rows);
    Bits largest = 0;
#define ROW_OF(grid, row) grid[clamp(row, 0, rows - 1) * pitch + nearest]
    Cells coming = ROW_OF(u, top - STAGES), coming_source = 0;

    _Pragma("unroll 2") for (int row = top - STAGES; row < bottom + STAGES; row++) {
        Cells cells = coming, old;
        coming = ROW_OF(u, row + 1);
#ifdef HAS_SOURCE
        UNROLL for (int stage = STAGES - 1; stage > 0; stage--)
            sources[stage] = sources[stage - 1];
        sources[0] = coming_source;
        coming_source = ROW_OF(g, row);
#endif
        int copy = row & 1;
        UNROLL for (int stage = 0; stage < STAGES; stage++) {
            firsts[copy][stage][item] = centres[stage].s0;
            lasts[copy][stage][item] = LAST(pairs[stage]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        UNROLL for (int stage = 0; stage < STAGES; stage++) {
            /* A cell's N + W is the S + E of its neighbour up and to the left. */
            Cells north_west = west_of(pairs[stage], lasts[copy][stage][west]);
            old = centres[stage];
            centres[stage] = cells;
            pairs[stage] = add(cells, east_of(old, firsts[copy][stage][east]));
            bool active = stage >= STAGES - sweeps && (uint)(row - stage - 2) < (uint)(rows - 2);
            cells = active ? select(updated(old, north_west, pairs[stage], sources[stage]), old, fixed) : old;
        }
        if (owned && row - STAGES >= top) {
            next[(row - STAGES) * pitch + vector] = cells;
            if (IS_MEASURED(row - STAGES))
                largest = larger_change(largest, cells, old, fixed);
        }
    }

    if (first_measured < stop_measured) {
        atomic_max(&group_change, largest_of(largest));
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item == 0)
            atomic_max(change, group_change);
    }
}
