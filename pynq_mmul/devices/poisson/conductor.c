/* Conduction as plain loops. numpy_conductor.py defines the arithmetic.
 *
 * Every grid has a border of zeros, two cells wide before it and at least two after it, and `rows` and `pitch`
 * count those. A level is its grids one after another. Each function returns the seconds that it took. */
#include "../c_clock.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { EAST, SOUTH, RECIPROCAL, R, Z, CHANGE, FINE_EAST, FINE_SOUTH, LOSS, U, F, X, P, Q }; /* as in c_conductor.py */
enum { RED, BLACK };
enum { BORDER = 2 };

typedef struct {
    float factor, min_value, max_term;
} Numbers;

typedef struct {
    uint64_t dot;
    float term, value;
} Totals;

#define GRID(name) (level + (name) * rows * pitch)
#define EACH_CELL(row, column)                                                                                         \
    for (size_t row = BORDER; row < rows - BORDER; row++)                                                              \
        for (size_t column = BORDER; column < pitch - BORDER; column++)
#define EACH_CELL_OF(colour, row, column)                                                                              \
    for (size_t row = BORDER; row < rows - BORDER; row++)                                                              \
        for (size_t column = BORDER + (row + (colour)) % 2; column < pitch - BORDER; column += 2)

static inline float flushed(float value, const Numbers *numbers)
{
    return fabsf(value) < numbers->min_value ? 0.0f : value;
}

static inline void count(Totals *totals, float value, float term, const Numbers *numbers)
{
    const float units = term * numbers->factor;
    if (fabsf(units) < numbers->max_term)
        totals->dot += (uint64_t)(int64_t)units;
    if (fabsf(term) > totals->term)
        totals->term = fabsf(term);
    if (fabsf(value) > totals->value)
        totals->value = fabsf(value);
}

/* Of the neighbours' values in `e`, each times the conductance of the face between. */
static inline float neighbour_sum(const float *level, const float *e, size_t at, size_t rows, size_t pitch)
{
    const float *east = GRID(EAST), *south = GRID(SOUTH);
    const float across = east[at - 1] * e[at - 1] + east[at] * e[at + 1];
    return across + (south[at - pitch] * e[at - pitch] + south[at] * e[at + pitch]);
}

static void relax(float *level, const Numbers *numbers, size_t colour, size_t rows, size_t pitch)
{
    EACH_CELL_OF(colour, row, column) {
        const size_t at = row * pitch + column;
        const float total = neighbour_sum(level, GRID(Z), at, rows, pitch) + GRID(R)[at];
        const float e = flushed(total * GRID(RECIPROCAL)[at], numbers);
        GRID(CHANGE)[at] = e - GRID(Z)[at];
        GRID(Z)[at] = e;
    }
}

/* The index of the next level's cell that covers this one. */
static inline size_t under(size_t row, size_t column, size_t next_pitch)
{
    return (row + BORDER) / 2 * next_pitch + (column + BORDER) / 2;
}

double conduction_down(float *level, float *next_r, const Numbers *numbers, size_t rows, size_t pitch,
                       size_t next_pitch, size_t half_sweeps)
{
    const double started = now();
    memset(GRID(Z), 0, rows * pitch * sizeof(float));
    for (size_t turn = 0; turn < half_sweeps; turn++)
        relax(level, numbers, turn % 2, rows, pitch);
    EACH_CELL_OF(RED, row, column) {
        float *sum = next_r + under(row, column, next_pitch);
        *sum = (row % 2 ? *sum : 0.0f) + neighbour_sum(level, GRID(CHANGE), row * pitch + column, rows, pitch);
    }
    return now() - started;
}

double conduction_up(float *level, const float *next_z, const Numbers *numbers, size_t rows, size_t pitch,
                     size_t next_pitch, size_t half_sweeps)
{
    const double started = now();
    EACH_CELL_OF(RED, row, column)
        GRID(Z)[row * pitch + column] += next_z[under(row, column, next_pitch)];
    for (size_t turn = 0; turn < half_sweeps; turn++)
        relax(level, numbers, 1 - turn % 2, rows, pitch);
    return now() - started;
}

double conduction_combine(float *target, const float *first, const float *second, const Numbers *numbers, size_t cells)
{
    const double started = now();
    for (size_t at = 0; at < cells; at++)
        target[at] = first[at] + flushed(numbers->factor * second[at], numbers);
    return now() - started;
}

/* Sets Q to the inflow of `v`, with any sources `f`. */
double conduction_inflow(float *level, const float *v, const float *f, size_t rows, size_t pitch)
{
    const double started = now();
    const float *east = GRID(FINE_EAST), *south = GRID(FINE_SOUTH), *loss = GRID(LOSS);
    EACH_CELL(row, column) {
        const size_t at = row * pitch + column;
        const float across = east[at] * (v[at + 1] - v[at]) - east[at - 1] * (v[at] - v[at - 1]);
        const float down = south[at] * (v[at + pitch] - v[at]) - south[at - pitch] * (v[at] - v[at - pitch]);
        GRID(Q)[at] = loss[at] < 0 ? 0.0f : ((across + down) - loss[at] * v[at]) + (f ? f[at] : 0.0f);
    }
    return now() - started;
}

/* The terms are `values` times `others`, and the factor is their scale. */
double conduction_totals(const float *values, const float *others, const Numbers *numbers, Totals *result,
                         size_t cells)
{
    const double started = now();
    Totals totals = {0, 0, 0};
    for (size_t at = 0; at < cells; at++)
        count(&totals, values[at], values[at] * others[at], numbers);
    *result = totals;
    return now() - started;
}
