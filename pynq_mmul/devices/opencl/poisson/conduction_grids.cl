// How conduction's grids lie in memory, and how a work-group goes over them, on CPUs and GPUs.
//
// A row holds its even columns and then its odd ones, so the cells of one colour are whole vectors. Zeros lie
// round each half, and above and below each grid.
//
// A work-group takes a band of a level's rows, STRIDE rows a turn. On a CPU a group is one work-item and a turn is
// one row. On a GPU a turn is many rows, whose vectors the ITEMS work-items share.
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

INLINE Floats flushed(Floats values)
{
    return SIZE_OF(values) < MIN_VALUE ? (Floats)0 : values;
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
