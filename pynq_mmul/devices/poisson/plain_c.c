/* Plain sweeps and multigrid as textbook loops. */

#include "../c_clock.h"

#include <float.h>
#include <math.h>
#include <stddef.h>

static float flush_below(float value, float limit)
{
    return fabsf(value) < limit ? copysignf(0.0f, value) : value;
}

static float add(float x, float y)
{
    return flush_below(x + y, FLT_MIN);
}

static void sweep(const float *u, const float *g, float *next, size_t rows, size_t columns)
{
    for (size_t row = 1; row < rows - 1; row++)
        for (size_t column = 1; column < columns - 1; column++) {
            size_t at = row * columns + column;
            float around = add(add(u[at - columns], u[at - 1]), add(u[at + columns], u[at + 1]));
            float source = g ? g[at] : 0.0f;
            next[at] = isnan(source) ? u[at] : 0.25f * flush_below(around + source, 4 * FLT_MIN);
        }
}

/* Sweeps from one grid to the other and back, `count` times in all. `g` may be null. Returns the seconds. */
double jacobi(float *u, const float *g, float *other, size_t rows, size_t columns, size_t count)
{
    double started = now();
    for (size_t done = 0; done < count; done++)
        if (done % 2)
            sweep(other, g, u, rows, columns);
        else
            sweep(u, g, other, rows, columns);
    return now() - started;
}

/* Multigrid's two steps, as numpy_levels.py defines them. `u` is null on a coarse level, and `r` and `e` start
   as zeros. */

/* An array that holds only the last `count` rows of a level repeats its first one above them. */
static float cell_of(const float *values, size_t count, size_t rows, size_t columns, size_t row, size_t column)
{
    return values[(row + count > rows ? row + count - rows : 0) * columns + column];
}

/* Small values give +0, so that no product is subnormal. */
static float weigh(float value, float weight)
{
    return fabsf(value) < 0x1p-88f ? 0.0f : value * weight;
}

/* These stay zero at the fixed cells. */
static void residuals(const float *u, const float *g, float *r, size_t g_rows, size_t rows, size_t columns)
{
    for (size_t row = 1; row < rows - 1; row++)
        for (size_t column = 1; column < columns - 1; column++) {
            size_t at = row * columns + column;
            float source = cell_of(g, g_rows, rows, columns, row, column);
            if (isnan(source))
                continue;
            r[at] = source;
            if (u)
                r[at] += ((u[at + 1] - u[at]) - (u[at] - u[at - 1])) +
                         ((u[at + columns] - u[at]) - (u[at] - u[at - columns]));
        }
}

/* The (1, 2, 1) sum along a row. */
static float across(const float *r)
{
    return (r[-1] + r[1]) + (r[0] + r[0]);
}

double restrict_residual(const float *u, const float *g, const float *weights, float *r, float *coarse,
                         size_t g_rows, size_t weight_rows, size_t rows, size_t columns)
{
    double started = now();
    residuals(u, g, r, g_rows, rows, columns);
    for (size_t row = 0, at = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++, at++)
            r[at] = weigh(r[at], cell_of(weights, weight_rows, rows, columns, row, column));
    for (size_t row = 1; row < rows / 2; row++)
        for (size_t column = 1; column < columns / 2; column++) {
            const float *centre = r + 2 * row * columns + 2 * column;
            float middle = across(centre);
            coarse[row * (columns / 2 + 1) + column] =
                (across(centre - columns) + across(centre + columns)) + (middle + middle);
        }
    return now() - started;
}

/* A black cell's value, from the coarse cell under it or from the four around it. */
static float interpolate(const float *coarse, size_t row, size_t column, size_t pitch)
{
    const float *at = coarse + row / 2 * pitch + column / 2;
    return row % 2 ? weigh((at[0] + at[pitch]) + (at[1] + at[pitch + 1]), 0.25f) : *at;
}

/* Half-sweep 0 interpolates. `coarse` is null on the last level, which starts from zero. */
double find_correction(const float *u, const float *g, const float *weights, float *r, const float *coarse,
                       float *e, size_t g_rows, size_t weight_rows, size_t rows, size_t columns, size_t sweeps)
{
    double started = now();
    residuals(u, g, r, g_rows, rows, columns);
    for (size_t half = coarse ? 0 : 1; half <= 2 * sweeps; half++)
        for (size_t row = 1; row < rows - 1; row++)
            for (size_t column = 2 - (row + half) % 2; column < columns - 1; column += 2) {
                size_t at = row * columns + column;
                float sum = (e[at - columns] + e[at - 1]) + (e[at + columns] + e[at + 1]) + r[at];
                if (!isnan(cell_of(g, g_rows, rows, columns, row, column)))
                    e[at] = half ? weigh(sum, cell_of(weights, weight_rows, rows, columns, row, column))
                                 : interpolate(coarse, row, column, columns / 2 + 1);
            }
    return now() - started;
}
