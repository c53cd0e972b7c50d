/* Put before each Jacobi kernel. Those do up to STAGES sweeps a launch, on rows that lie `pitch` vectors
   of LANES cells apart. */

#pragma OPENCL FP_CONTRACT OFF

typedef JOIN(float, LANES) Cells;
typedef JOIN(uint, LANES) Bits;
typedef JOIN(int, LANES) Mask;
#define as_cells JOIN(as_float, LANES)
#define as_bits JOIN(as_uint, LANES)

/* `change` is raised to the bits of the last sweep's largest change in the measured rows, of which there may be none. */
#define SWEEP_ARGUMENTS                                                                                      \
    global const Cells *restrict u, global const Cells *restrict g, global Cells *restrict next,            \
    global uint *change, int rows, int columns, int pitch, int band_rows, int sweeps,                           \
    int first_measured, int stop_measured
#define IS_MEASURED(row) ((row) >= first_measured && (row) < stop_measured)

#if defined(HARDWARE_FLUSHES) && defined(PTX)
/* These GPUs round before they flush, which could lift a quarter to the smallest normal number. Every
   other quarter is exact, so it is taken toward zero. */
INLINE float quarter_of_one(float x)
{
    __asm__("mul.rz.ftz.f32 %0, %0, 0.25;" : "+f"(x));
    return x;
}
INLINE Cells add(Cells x, Cells y) { return x + y; }
INLINE Cells quarter(Cells x)
{
    return (Cells)(quarter_of_one(x.s0), quarter_of_one(x.s1), quarter_of_one(x.s2), quarter_of_one(x.s3));
}
#elif defined(HARDWARE_FLUSHES)
INLINE Cells add(Cells x, Cells y) { return x + y; }
INLINE Cells quarter(Cells x) { return 0.25f * x; }
#else
/* Zero of the same sign for whatever lies below a limit, which is given by its bits. */
INLINE Cells flush_below(Cells x, uint limit)
{
    Bits bits = as_bits(x);
    return as_cells(select(bits, bits & 0x80000000u, (bits & 0x7fffffffu) < limit));
}
INLINE Cells add(Cells x, Cells y) { return flush_below(x + y, 1u << 23); }
INLINE Cells quarter(Cells x) { return 0.25f * flush_below(x, 3u << 23); }
#endif

/* A NaN as its source marks a fixed cell. */
INLINE Cells updated(Cells old, Cells north_west, Cells south_east, Cells source)
{
    Cells cells = quarter(add(north_west, south_east) + source);
#ifdef HAS_FIXED
    cells = source != source ? old : cells;
#endif
    return cells;
}

/* The source where there is none. Adding +0 turns -0 into +0, which Mesa's compiler skips if it sees the 0. */
#ifdef PTX
INLINE Cells hidden_zero(int rows) { return 0; }
#else
INLINE Cells hidden_zero(int rows) { return as_cells((Bits)(rows < 0)); }
#endif

/* Changes are compared by their bits, which puts infinity and then NaN on top. */
INLINE Bits larger_change(Bits largest, Cells after, Cells before, Mask fixed)
{
    return max(largest, select(as_bits(add(after, -before)) & 0x7fffffffu, (Bits)0, fixed));
}

/* Each cell's neighbour to the east or west, given the next cell on that side. */
#if LANES == 16
#define LANE_NUMBERS (Mask)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#define LAST(x) (x).sf
INLINE Cells east_of(Cells x, float beyond) { return (Cells)(x.s12345678, x.s9abc, x.sdef, beyond); }
INLINE Cells west_of(Cells x, float beyond) { return (Cells)(beyond, x.s012, x.s3456, x.s789abcde); }
#elif LANES == 8
#define LANE_NUMBERS (Mask)(0, 1, 2, 3, 4, 5, 6, 7)
#define LAST(x) (x).s7
INLINE Cells east_of(Cells x, float beyond) { return (Cells)(x.s1234, x.s567, beyond); }
INLINE Cells west_of(Cells x, float beyond) { return (Cells)(beyond, x.s012, x.s3456); }
#else
#define LANE_NUMBERS (Mask)(0, 1, 2, 3)
#define LAST(x) (x).s3
INLINE Cells east_of(Cells x, float beyond) { return (Cells)(x.s123, beyond); }
INLINE Cells west_of(Cells x, float beyond) { return (Cells)(beyond, x.s012); }
#endif

/* Which cells of a vector are the boundary, or lie outside the grid. */
INLINE Mask fixed_cells(int vector, int columns)
{
    Mask column = vector * LANES + LANE_NUMBERS;
    return (column < 1) | (column >= columns - 1);
}

INLINE uint largest_of(Bits bits)
{
    uint lanes[LANES], largest = 0;
    JOIN(vstore, LANES)(bits, 0, lanes);
    UNROLL for (int i = 0; i < LANES; i++)
        largest = max(largest, lanes[i]);
    return largest;
}
