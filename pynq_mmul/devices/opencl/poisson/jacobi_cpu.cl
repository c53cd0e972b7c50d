/* Jacobi for CPUs. A work-item walks down a strip of the grid BLOCK rows at a time, and passes each block
   through all the sweeps while it is in the first-level cache. A sweep turns a block, in place, into the rows
   that start one higher, and keeps two lines of its own for the next block.

   Strips and bands overlap by `sweeps` cells, which come out wrong and are dropped. */

#define BLOCK 4

/* PoCL takes the hint to flush subnormals only on x86, so on Arm a work-item sets the mode for itself. */
#define FLUSH_TO_ZERO (1ul << 24)

INLINE ulong swap_float_mode(ulong kept_bits, ulong new_bits)
{
    ulong mode = 0;
#if defined(HARDWARE_FLUSHES) && defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" :: "r"((mode & kept_bits) | new_bits) : "memory");
#endif
    return mode;
}

/* `block` is [vector][BLOCK]. `kept` is [vector][2]: the last row that came in, and its N + W. */
INLINE void sweep_block(
    global Cells *restrict block, global Cells *restrict kept, global const Cells *const *sources, int vectors)
{
    Cells centres[BLOCK], last_pairs[BLOCK];
    UNROLL for (int r = 0; r < BLOCK; r++)
        centres[r] = r ? block[r - 1] : kept[0], last_pairs[r] = 0;
    for (long v = 0; v < vectors; v++, block += BLOCK, kept += 2) {
        Cells coming[BLOCK], bottom = block[BLOCK - 1], north_west = kept[1];
        UNROLL for (int r = 0; r < BLOCK; r++)
            coming[r] = r ? block[BLOCK + r - 1] : kept[2];
        UNROLL for (int r = 0; r < BLOCK; r++) {
            Cells pairs = add(r + 1 < BLOCK ? centres[r + 1] : bottom, east_of(centres[r], coming[r].s0));
#ifdef HAS_SOURCE
            block[r] = updated(centres[r], north_west, pairs, sources[r][v]);
#else
            block[r] = updated(centres[r], north_west, pairs, hidden_zero(vectors));
#endif
            /* A cell's S + E is the N + W of its neighbour down and to the right. */
            north_west = west_of(pairs, LAST(last_pairs[r]));
            last_pairs[r] = pairs, centres[r] = coming[r];
        }
        kept[0] = bottom, kept[1] = north_west;
    }
}

/* Puts the boundary back into a block that starts at `row` and spans the vectors `left` to `right`. */
INLINE void restore_boundary(
    global Cells *block, global const Cells *u, int row, int left, int right, int rows, int columns, int pitch)
{
    int last = (columns - 1) / LANES;
    for (int r = max(0, -row); r < min(BLOCK, rows - row); r++) {
        global const Cells *given = u + (row + r) * pitch;
        global Cells *first_cells = block + r, *last_cells = block + (right - 1 - left) * BLOCK + r;
        if (left == 0)
            *first_cells = select(*first_cells, given[0], fixed_cells(0, columns));
        if (right > last)
            *last_cells = select(*last_cells, given[last], fixed_cells(last, columns));
        if (row + r == 0 || row + r == rows - 1)
            for (int v = left; v < right; v++)
                block[(v - left) * BLOCK + r] = given[v];
    }
}

kernel GROUP_OF(1) void sweep(SWEEP_ARGUMENTS, global Cells *scratch, int strip_vectors)
{
    int vectors = (columns + LANES - 1) / LANES, halo = (sweeps + LANES - 1) / LANES;
    int strips = (vectors + strip_vectors - 1) / strip_vectors, bands = (rows - 2 + band_rows - 1) / band_rows;
    int line = strip_vectors + 2 * STAGES / LANES + 1;
    /* A work-item's scratch holds the block, a copy of it before the last sweep, and each sweep's two lines. */
    global Cells *block = scratch + get_global_id(0) * line * 2 * (BLOCK + STAGES);
    global Cells *old = block + line * BLOCK, *lines = old + line * BLOCK;
    bool measure = first_measured < stop_measured;
    Bits largest = 0;
    ulong mode_before = swap_float_mode(~0ul, FLUSH_TO_ZERO);

    for (int task = get_global_id(0); task < strips * bands; task += get_global_size(0)) {
        int top = 1 + task / strips * band_rows, bottom = min(top + band_rows, rows - 1);
        int first = task % strips * strip_vectors, stop = min(first + strip_vectors, vectors);
        int left = max(first - halo, 0), right = min(stop + halo, vectors), width = right - left;

        for (int start = max(top - sweeps, 0); start < bottom + sweeps; start += BLOCK) {
            for (int r = 0; r < min(BLOCK, rows - start); r++)
                for (int v = 0; v < width; v++)
                    block[v * BLOCK + r] = u[(start + r) * pitch + left + v];

            int row = start;
            for (int to_do = sweeps; to_do > 0; to_do--, row--) {
                if (row + BLOCK <= max(top - to_do, 0) || row >= rows + 1)
                    continue; /* no result depends on these rows */
                global Cells *kept = lines + (to_do - 1) * 2 * line;
                if (measure && to_do == 1)
                    for (int v = 0; v < width; v++)
                        UNROLL for (int r = 0; r < BLOCK; r++)
                            old[v * BLOCK + r] = r ? block[v * BLOCK + r - 1] : kept[2 * v];
                global const Cells *sources[BLOCK];
                UNROLL for (int r = 0; r < BLOCK; r++)
                    sources[r] = g + CLAMP(row - 1 + r, 0, rows - 1) * pitch + left;
                sweep_block(block, kept, sources, width);
                restore_boundary(block, u, row - 1, left, right, rows, columns, pitch);
            }

            for (int r = max(0, top - row); r < min(BLOCK, bottom - row); r++)
                for (int v = first; v < stop; v++) {
                    int at = (v - left) * BLOCK + r;
                    next[(row + r) * pitch + v] = block[at];
                    if (IS_MEASURED(row + r))
                        largest = larger_change(largest, block[at], old[at], fixed_cells(v, columns));
                }
        }
    }
    if (measure)
        atomic_max(change, largest_of(largest));
    swap_float_mode(0, mode_before);
}
