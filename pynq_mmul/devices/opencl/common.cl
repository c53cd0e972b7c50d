/* Put before every other file. */

#define JOIN_(x, y) x##y
#define JOIN(x, y) JOIN_(x, y)
#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define GROUP_OF(size) __attribute__((reqd_work_group_size(size, 1, 1)))

/* `sign` is 128 for int8 and 0 for uint8. */
#define VALUE_OF(byte, sign) (((byte) ^ (sign)) - (sign))

/* PoCL on Arm leaves vload, vstore, min and clamp as calls, which cost more than the loops around them.
   So kernels that CPUs run use pointers to UNALIGNED types, and these macros. */
#define UNALIGNED __attribute__((aligned(1), may_alias))
#ifdef __aarch64__
typedef uchar16 UNALIGNED UnalignedUchar16;
#define load_16_bytes(bytes) (*(global const UnalignedUchar16 *)(bytes))
#else
#define load_16_bytes(bytes) vload16(0, bytes)
#endif
#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define CLAMP(x, low, high) ((x) < (low) ? (low) : MIN(x, high))

INLINE int dot_product(global const uchar *row, global const uchar *column, uint k, int a_sign, int b_sign)
{
    int16 sums = 0;
    uint i = 0;
    for (; i + 16 <= k; i += 16)
        sums += convert_int16(VALUE_OF(convert_short16(load_16_bytes(row + i)), (short)a_sign))
              * convert_int16(VALUE_OF(convert_short16(load_16_bytes(column + i)), (short)b_sign));
    int4 quarters = sums.lo.lo + sums.lo.hi + sums.hi.lo + sums.hi.hi;
    int sum = quarters.x + quarters.y + quarters.z + quarters.w;
    for (; i < k; i++)
        sum += VALUE_OF(row[i], a_sign) * VALUE_OF(column[i], b_sign);
    return sum;
}

/* Results are clamped to low..high, and are single bytes unless that is all of int32. */
INLINE void store_result(global uchar *out, uint index, int value, int low, int high)
{
    if (high == INT_MAX)
        ((global int *)out)[index] = value;
    else
        out[index] = (uchar)CLAMP(value, low, high);
}
