/* Put before each of NVIDIA's tensor-core kernels. */

#define PTX_TYPES TEXT(A_KIND) "8." TEXT(B_KIND) "8"
#define STAGING_PITCH 72
#define STAGING_WORDS (8 * STAGING_PITCH) /* for each warp */

/* NVIDIA's OpenCL compiler does not offer Hopper's own target, sm_90a. Lines that need it are therefore
   comments, which gpu_tilings.py turns into code in the PTX. */
#define SM_90A "//sm_90a "

/* The address of more than the 48 KiB of static shared memory that other targets have. */
#define DECLARE_LARGE_RING(address, bytes)                                                                   \
    uint address = 0;                                                                                        \
    __asm__ volatile(SM_90A ".shared .align 128 .b8 ring[%1]; mov.u32 %0, ring;" : "+r"(address) : "n"(bytes))

/* Four blocks of 8 lines x 16 bytes; each lane gives the address of one line. */
INLINE uint4 load_blocks(uint address)
{
    uint x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(address) : "memory");
    return (uint4)(x, y, z, w);
}

INLINE void add_products(int *sums, uint4 a, uint2 b)
{
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32." PTX_TYPES ".s32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

/* A warp stores 8 rows of 64 results. The tensor cores leave each lane with a pair from every 8 columns of
   one row, 4 apart in `sums`. They go through `staging`, so as to leave in whole runs whatever N is. */
INLINE void store_rows(
    global RESULT *out, local int *staging, const int *sums, uint top, uint left, uint m, uint n, int shift)
{
    uint lane = get_local_id(0) % 32;
    staging += get_local_id(0) / 32 * STAGING_WORDS;
    local int2 *pairs = (local int2 *)(staging + lane / 4 * STAGING_PITCH) + lane % 4;
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
    UNROLL for (uint i = 0; i < 8; i++)
        pairs[4 * i] = (int2)(sums[4 * i], sums[4 * i + 1]);
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
    UNROLL for (uint i = 0; i < 16; i++) {
        uint row = i / 2, column = i % 2 * 32 + lane;
        store_checked(out, top + row, left + column, staging[row * STAGING_PITCH + column] >> shift, m, n);
    }
}
