/* The clock of the `c` device. Include it before any other header. */

#define _POSIX_C_SOURCE 200809L

#include <time.h>
#ifdef _WIN32
#include <windows.h>
#endif

/* In seconds. The loops are timed here, since a call from Python can take far longer than they do. */
static double now(void)
{
#ifdef _WIN32
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / frequency.QuadPart;
#else
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
#endif
}
