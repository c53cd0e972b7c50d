/* Matmul for CPUs, in one launch. A work-item keeps ROWS x VECTORS vectors of LANES sums in registers.

   One instruction adds DEPTH products to each lane:
     4  vpdpbusd, which takes one uint8 and one int8 operand. B keeps its type, B_SIGNED. An A of the same
        type is moved by 128 into the other, and the sums of B's columns put the difference back.
     2  vpmaddwd, on operands widened to int16.
     1  plain OpenCL on int16, which becomes smlal on Arm.

   B is packed in panels of COLUMNS columns, with K padded by zeros. A panel is [K / DEPTH][vectors] words,
   and then its columns' sums. Only the last panel can have fewer than VECTORS vectors. */

#if DEPTH > 1 && !(LANES == 16 ? defined(__AVX512BW__) : defined(__AVX2__))
#error the OpenCL compiler does not use the vector registers that this kernel needs
#elif DEPTH == 4 && __clang_major__ < (LANES == 16 ? 7 : 13)
#error this assembler lacks the instruction, and would end the process on meeting it
#endif

#define COLUMNS (LANES * VECTORS)
#define as_lanes(type, x) JOIN(JOIN(convert_, type), LANES)(x)
typedef JOIN(int, LANES) Sums;

#if DEPTH == 1
typedef JOIN(short, LANES) Words;
#define as_words(x) as_lanes(short, x)
#else
typedef Sums Words;
#define as_words(x) (x)
#endif

#if DEPTH == 4
typedef uchar Element;
#else
typedef short Element;
#endif

typedef Sums UNALIGNED UnalignedSums;
typedef JOIN(uchar, LANES) UNALIGNED UnalignedBytes;
typedef short4 UNALIGNED UnalignedShort4;
typedef short16 UNALIGNED UnalignedShort16;
typedef int UNALIGNED UnalignedInt;

/* The fields of Plan in cpu_plan.py. */
typedef struct {
    uint matrices, m, k, n, b_by_columns, b_packed, narrow;
    int a_sign, b_sign, shift, low, high;
    uint workers, scratch_bytes, group_panels, task_rows, task_matrices, tasks;
} Plan;

INLINE uint divide_up(uint length, uint step) { return (length + step - 1) / step; }
INLINE uint padded(uint k) { return (k + 3) & ~3u; }
INLINE size_t panel_words(uint k) { return (padded(k) / DEPTH + sizeof(Sums) / sizeof(Words)) * VECTORS; }

/* 1, 2 or VECTORS, for a panel that has this many columns or more to its right. */
INLINE uint vectors_for(uint columns) { return columns > 2 * LANES ? VECTORS : divide_up(columns, LANES); }

INLINE Sums add_products(Sums sums, Words a, Words b)
{
#if DEPTH == 4
    Words u8 = B_SIGNED ? a : b, s8 = B_SIGNED ? b : a;
#if LANES == 16
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(u8), "v"(s8));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(u8), "x"(s8));
#endif
#elif DEPTH == 2
    Sums products;
    __asm__("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
#else
    sums += as_lanes(int, a) * as_lanes(int, b);
#endif
    return sums;
}

INLINE Sums load_bytes(global const uchar *bytes)
{
    return as_lanes(int, *(global const UnalignedBytes *)bytes);
}

/* A byte of B in each lane, as it stands in the low bits of a packed word. */
INLINE Sums widened(Sums bytes, int sign) { return DEPTH == 4 ? bytes : VALUE_OF(bytes, sign) & 0xffff; }

/* Rows i to i + DEPTH of LANES columns of B. Lanes past the last column may hold anything before `end`. */
INLINE Sums words_of_b(Plan p, global const uchar *b, global const uchar *end, uint i, uint column)
{
    global const uchar *corner = b + i * p.n + column;
    Sums words = 0;
    int gathered[LANES] = {0};
    if (!p.b_by_columns && i + DEPTH <= p.k && corner + (DEPTH - 1) * p.n + LANES <= end) {
        UNROLL for (uint j = 0; j < DEPTH; j++)
            words |= widened(load_bytes(corner + j * p.n), p.b_sign) << (int)(32 / DEPTH * j);
        return words;
    }
    if (p.b_by_columns && i + 4 <= p.k) {
        UNROLL for (uint lane = 0; lane < LANES; lane++)
            gathered[lane] = *(global const UnalignedInt *)(b + MIN(column + lane, p.n - 1) * p.k + i);
        Sums four = *(UnalignedSums *)gathered;
        return DEPTH == 4 ? four : widened(four & 255, p.b_sign) | widened(four >> 8 & 255, p.b_sign) << 16;
    }
    for (uint j = 0; j < DEPTH && i + j < p.k; j++, corner += p.n) {
        Sums bytes;
        if (!p.b_by_columns && corner + LANES <= end) {
            bytes = load_bytes(corner);
        } else {
            for (uint lane = 0; lane < LANES && column + lane < p.n; lane++)
                gathered[lane] = p.b_by_columns ? b[(column + lane) * p.k + i + j] : corner[lane];
            bytes = *(UnalignedSums *)gathered;
        }
        words |= widened(bytes, p.b_sign) << (int)(32 / DEPTH * j);
    }
    return words;
}

/* Packs columns `left` to `right`, going along B's rows or columns, whichever are contiguous. The columns'
   sums are added only if `summed`. */
INLINE void pack_panels(
    Plan p, global const uchar *b, global const uchar *end, uint left, uint right, global Words *panels,
    bool summed)
{
    uint step = p.b_by_columns ? padded(p.k) : 16;
    for (uint top = 0; top < padded(p.k); top += step) {
        global Words *panel = panels;
        for (uint column = left; column < right; column += COLUMNS, panel += panel_words(p.k)) {
            uint vectors = vectors_for(p.n - column);
            for (uint i = top; i < MIN(top + step, padded(p.k)); i += DEPTH)
                for (uint v = 0; v < vectors; v++)
                    panel[i / DEPTH * vectors + v] = as_words(words_of_b(p, b, end, i, column + v * LANES));
        }
    }
#if DEPTH == 4
    for (uint column = left; summed && column < right; column += COLUMNS, panels += panel_words(p.k)) {
        uint vectors = vectors_for(p.n - column), words = padded(p.k) / 4 * vectors;
        Sums sums[VECTORS] = {0};
        for (uint i = 0; i < words; i += vectors)
            UNROLL for (uint v = 0; v < VECTORS; v++)
                sums[v] = add_products(sums[v], 0x01010101, panels[i + MIN(v, vectors - 1)]);
        UNROLL for (uint v = 0; v < VECTORS; v++)
            panels[words + v] = sums[v];
    }
#endif
}

kernel GROUP_OF(1) void pack_b(global const uchar *b, global Words *packed, global const Plan *plan)
{
    Plan p = *plan;
    uint panel = get_global_id(0), left = panel * COLUMNS;
    pack_panels(p, b, b + p.k * p.n, left, left + 1, packed + panel * panel_words(p.k), true);
}

/* What was added to A's values to pair them with B's. */
INLINE int offset_of_a(Plan p) { return DEPTH == 4 && p.a_sign == p.b_sign ? 2 * p.a_sign - 128 : 0; }

/* Converts rows of A as one run. What follows a row's end meets the zeros that pad B. */
INLINE void convert_rows(Plan p, global const uchar *a, uint size, global Element *converted)
{
    uint i = 0;
#if DEPTH == 4
    int flip = offset_of_a(p) ? 0x80808080 : 0;
    for (; i + sizeof(Words) <= size; i += sizeof(Words))
        *(global UnalignedSums *)(converted + i) = *(global const UnalignedSums *)(a + i) ^ flip;
    for (; i < size; i++)
        converted[i] = a[i] ^ flip;
#else
    for (; i + 16 <= size; i += 16) {
        short16 bytes = convert_short16(load_16_bytes(a + i));
        *(global UnalignedShort16 *)(converted + i) = VALUE_OF(bytes, (short)p.a_sign);
    }
    for (; i < size; i++)
        converted[i] = VALUE_OF(a[i], p.a_sign);
#endif
}

/* For a tile at an edge, or of 8-bit results. */
static __attribute__((noinline)) void store_tile(
    const Sums *tile, global uchar *out, size_t at, uint rows, uint columns, uint n, int low, int high)
{
    for (uint r = 0; r < rows; r++, tile += VECTORS, at += n) {
        uint done = 0;
        for (; done + LANES <= columns; done += LANES) {
            Sums values = tile[done / LANES];
            if (high == INT_MAX) {
                *(global UnalignedSums *)((global int *)out + at + done) = values;
            } else {
                values = CLAMP(values, (Sums)low, (Sums)high);
                *(global UnalignedBytes *)(out + at + done) = as_lanes(uchar, values);
            }
        }
        _Pragma("nounroll") for (; done < columns; done++)
            store_result(out, at + done, ((const int *)tile)[done], low, high);
    }
}

/* Multiplies `count` rows by a panel, and stores the results from index `at` of `out`. `rows` and `vectors`
   are constants wherever this is used, so that the sums stay in registers. */
INLINE void multiply_tile(
    Plan p, global const Element *a, global const Words *b, global uchar *out, size_t at, uint count,
    uint columns, uint rows, uint vectors)
{
    global const Element *row[ROWS];
    Sums sums[ROWS][VECTORS];
    UNROLL for (uint v = 0; v < VECTORS; v++) {
        Sums start = 0;
        if (v < vectors && offset_of_a(p))
            start = -offset_of_a(p) * ((global const Sums *)b)[padded(p.k) / 4 * vectors + v];
        UNROLL for (uint r = 0; r < ROWS; r++)
            sums[r][v] = start;
    }
    UNROLL for (uint r = 0; r < ROWS; r++)
        row[r] = a + MIN(r, count - 1) * p.k;
    for (size_t i = 0; i < p.k; i += 4) {
        UNROLL for (uint j = 0; j < 4 / DEPTH; j++, b += vectors) {
            UNROLL for (uint r = 0; r < ROWS; r++) {
#if DEPTH == 1
                short4 four = *(global const UnalignedShort4 *)(row[r] + i);
                Words repeated = j == 0 ? four.x : j == 1 ? four.y : j == 2 ? four.z : four.w;
#else
                Words repeated = ((global const UnalignedInt *)(row[r] + i))[j];
#endif
                UNROLL for (uint v = 0; v < VECTORS; v++)
                    if (r < rows && v < vectors)
                        sums[r][v] = add_products(sums[r][v], repeated, b[v]);
            }
        }
    }

    if (count == rows && columns >= vectors * LANES && p.high == INT_MAX) {
        UNROLL for (uint r = 0; r < ROWS; r++)
            UNROLL for (uint v = 0; v < VECTORS; v++)
                if (r < rows && v < vectors)
                    ((global UnalignedSums *)((global int *)out + at + r * p.n))[v] = sums[r][v] >> p.shift;
        return;
    }
    Sums tile[ROWS * VECTORS];
    UNROLL for (uint r = 0; r < ROWS; r++)
        UNROLL for (uint v = 0; v < VECTORS; v++)
            if (r < rows && v < vectors)
                tile[r * VECTORS + v] = sums[r][v] >> p.shift;
    store_tile(tile, out, at, count, MIN(columns, vectors * LANES), p.n, p.low, p.high);
}

INLINE void multiply_panel(
    Plan p, global const Element *a, global const Words *b, global uchar *out, size_t at, uint count,
    uint columns, uint vectors)
{
    if (count > ROWS / 2)
        multiply_tile(p, a, b, out, at, count, columns, ROWS, vectors);
    else if (count > 1)
        multiply_tile(p, a, b, out, at, count, columns, ROWS / 2, vectors);
    else
        multiply_tile(p, a, b, out, at, count, columns, 1, vectors);
}

/* Some rows of one matrix, times a group of panels that stays in the cache meanwhile. */
INLINE void multiply_rows(
    Plan p, global const uchar *a, global const Words *group, global uchar *out, global Element *converted,
    size_t first, size_t last, uint left, uint right)
{
    bool in_place = DEPTH == 4 && !offset_of_a(p);
    for (size_t row = first; row < last; row += ROWS) {
        uint count = MIN((size_t)ROWS, last - row);
        global const Element *rows = (global const Element *)(a + row * p.k);
        bool padding_passes_end = (row + count - 1) * p.k + padded(p.k) > (size_t)p.matrices * p.m * p.k;
        if (!in_place || padding_passes_end) {
            convert_rows(p, a + row * p.k, count * p.k, converted);
            rows = converted;
        }
        global const Words *panel = group;
        for (uint column = left; column < right; column += COLUMNS, panel += panel_words(p.k)) {
            uint columns = p.n - column, vectors = vectors_for(columns);
            if (vectors == VECTORS)
                multiply_panel(p, rows, panel, out, row * p.n + column, count, columns, VECTORS);
            else if (VECTORS > 2 && vectors == 2)
                multiply_panel(p, rows, panel, out, row * p.n + column, count, columns, 2);
            else
                multiply_panel(p, rows, panel, out, row * p.n + column, count, columns, 1);
        }
    }
}

/* A B of too few columns to fill a vector is not packed, and the vectors run along K. */
INLINE void multiply_narrow(
    Plan p, global const uchar *a, global const uchar *b, global uchar *out, size_t first, size_t last)
{
    for (size_t row = first; row < last; row++)
        for (uint column = 0; column < p.n; column++) {
            int sum = dot_product(a + row * p.k, b + column * p.k, p.k, p.a_sign, p.b_sign);
            store_result(out, row * p.n + column, sum >> p.shift, p.low, p.high);
        }
}

/* Some rows and columns of some matrices. Each range leaves out its end. */
typedef struct {
    uint first_matrix, end_matrix, top, bottom, left, right;
} Task;

/* Tasks go down the rows first, so that a worker seldom changes its group of panels. */
INLINE Task task_numbered(Plan p, uint number)
{
    uint width = p.group_panels * COLUMNS;
    uint down = divide_up(p.m, p.task_rows), across = divide_up(p.n, width);
    Task task;
    task.top = number % down * p.task_rows;
    task.bottom = MIN(task.top + p.task_rows, p.m);
    task.left = number / down % across * width;
    task.right = MIN(task.left + width, p.n);
    task.first_matrix = number / down / across * p.task_matrices;
    task.end_matrix = MIN(task.first_matrix + p.task_matrices, p.matrices);
    return task;
}

/* A worker's own memory: a group of B's panels, which of them it is, and a tile's rows of A. */
typedef struct {
    global Words *group;
    uint matrix, left;
    global Element *converted;
} Scratch;

/* The task's panels of one matrix. They are packed now, unless B came packed or the last task used them. */
INLINE global const Words *group_for(Plan p, global const uchar *b, uint matrix, Task task, Scratch *scratch)
{
    if (p.b_packed)
        return (global const Words *)b + task.left / COLUMNS * panel_words(p.k);
    if (matrix != scratch->matrix || task.left != scratch->left) {
        size_t size = (size_t)p.k * p.n;
        global const uchar *end = b + p.matrices * size;
        pack_panels(p, b + matrix * size, end, task.left, task.right, scratch->group, offset_of_a(p));
        scratch->matrix = matrix;
        scratch->left = task.left;
    }
    return scratch->group;
}

INLINE void do_task(
    Plan p, global const uchar *a, global const uchar *b, global uchar *out, Task task, Scratch *scratch)
{
    for (size_t matrix = task.first_matrix; matrix < task.end_matrix; matrix++) {
        size_t first = matrix * p.m + task.top, last = matrix * p.m + task.bottom;
        if (p.narrow) {
            multiply_narrow(p, a, b + matrix * p.k * p.n, out, first, last);
        } else {
            global const Words *group = group_for(p, b, matrix, task, scratch);
            multiply_rows(p, a, group, out, scratch->converted, first, last, task.left, task.right);
        }
    }
}

/* Each worker does its own run of the tasks, and then helps with the others' runs. Counters follow the plan,
   each in its own cache line: the workers that have started, and then the tasks taken from each run. */
kernel GROUP_OF(1) void multiply(
    global const uchar *a, global const uchar *b, global uchar *out, global Words *all_scratch,
    global Plan *plan)
{
    Plan p = *plan;
    global uint *counters = (global uint *)plan + COUNTER_STEP;
    uint worker = atomic_inc(counters);
    if (worker >= p.workers)
        return;

    Scratch scratch;
    scratch.group = all_scratch + worker * (p.scratch_bytes / sizeof(Words));
    scratch.matrix = scratch.left = UINT_MAX; /* it holds no group yet */
    scratch.converted = (global Element *)(scratch.group + p.group_panels * panel_words(p.k));

    for (uint turn = 0; turn < p.workers; turn++) {
        uint owner = (worker + turn) % p.workers;
        uint begin = (ulong)p.tasks * owner / p.workers, end = (ulong)p.tasks * (owner + 1) / p.workers;
        global uint *taken = counters + COUNTER_STEP * (1 + owner);
        for (uint number = begin + atomic_inc(taken); number < end; number = begin + atomic_inc(taken))
            do_task(p, a, b, out, task_numbered(p, number), &scratch);
    }
}
