// A conduction pass's dot product and largest values, gathered in each lane and then combined.

typedef struct {
    Longs dot;
    Words term, value; // without their signs, floats order as integers do
} Totals;

INLINE void count(Totals *totals, Floats values, Floats terms, float scale)
{
    const Floats units = terms * scale;
    totals->dot += JOIN(convert_long, LANES)(SIZE_OF(units) < MAX_TERM ? units : (Floats)0);
    totals->term = LARGER(totals->term, AS_WORDS(SIZE_OF(terms)));
    totals->value = LARGER(totals->value, AS_WORDS(SIZE_OF(values)));
}

// Totals in the form of conductor.py's TOTALS.
typedef struct {
    ulong dot; // unsigned, so that it may wrap round
    uint term, value;
} Result;

INLINE Result combined(Result x, Result y)
{
    const Result both = {x.dot + y.dot, LARGER(x.term, y.term), LARGER(x.value, y.value)};
    return both;
}

INLINE Result over_lanes(Totals totals)
{
    long dots[LANES];
    uint terms[LANES], values[LANES];
    JOIN(vstore, LANES)(totals.dot, 0, dots);
    JOIN(vstore, LANES)(totals.term, 0, terms);
    JOIN(vstore, LANES)(totals.value, 0, values);
    Result result = {0, 0, 0};
    for (int lane = 0; lane < LANES; lane++) {
        const Result own = {dots[lane], terms[lane], values[lane]};
        result = combined(result, own);
    }
    return result;
}
