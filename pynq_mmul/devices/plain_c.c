/* The textbook loops, left untuned on purpose: they are the baseline of every speed-up. */

#include "c_clock.h"

#include <stddef.h>
#include <stdint.h>

/* Multiplies `count` pairs of matrices, each `repeats` times, and returns the seconds of one repeat. */
#define DEFINE_MATMUL(name, a_type, b_type)                                                   \
    double name(const a_type *a, const b_type *b, int32_t *out, size_t count, size_t m,       \
                size_t k, size_t n, size_t shift, size_t repeats)                             \
    {                                                                                         \
        double started = now();                                                               \
        for (; count; count--, a += m * k, b += k * n, out += m * n)                          \
            for (size_t repeat = 0; repeat < repeats; repeat++)                               \
                for (size_t row = 0; row < m; row++)                                          \
                    for (size_t column = 0; column < n; column++) {                           \
                        int32_t sum = 0;                                                      \
                        for (size_t i = 0; i < k; i++)                                        \
                            sum += a[row * k + i] * b[i * n + column];                        \
                        out[row * n + column] = sum >> shift;                                 \
                    }                                                                         \
        return (now() - started) / repeats;                                                   \
    }

DEFINE_MATMUL(matmul_uint8_uint8, uint8_t, uint8_t)
DEFINE_MATMUL(matmul_uint8_int8, uint8_t, int8_t)
DEFINE_MATMUL(matmul_int8_uint8, int8_t, uint8_t)
DEFINE_MATMUL(matmul_int8_int8, int8_t, int8_t)
