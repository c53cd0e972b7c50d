"""The Jacobi engine's two jobs, each of which is one pass over a grid. See docs/jacobi-engine.md.

In both, the input's outer ring is fixed, and so is any cell whose `g` is NaN. Halos are left out of the
output and of the results.
"""

from enum import IntEnum

from .. import registers
from ..layout import JobFormat

CELL_BYTES = 8
JACOBI_LANES = registers.BEAT_BYTES // CELL_BYTES
JACOBI_MIN_SIDE = 3
FLOAT_ADD_CYCLES = 8  # the latency of mmul_float_add

MAX_RED_BLACK_SWEEPS = 4
MULTIGRID_COLUMN_STEP = 8  # a row of the next level is then whole beats too
WEIGHT_BITS = 8  # significant ones, as in bfloat16
MIN_WEIGHT_LOG2 = -15
MIN_WEIGHED_LOG2 = -88  # with the least weight, this gives a product whose last bit is 2**-126


class Start(IntEnum):
    """What a correction starts from. It comes on `side_stream`."""

    ZERO = 0
    COARSER = 1  # the next level's correction: half as many columns, and half the rows, rounded up
    EARLIER = 2  # the output of a pass that did the half-sweeps before these


_GRID = (
    {"rows": 24},  # of the input, halos included
    {"columns": 16, "sweeps": 8},  # columns without the padding
    {"halo_top": 16, "halo_bottom": 16},
    {"halo_left": 16, "halo_right": 16},  # multiples of the columns that rows are padded to
)

# Plain sweeps. Both packets hold rows of (u, g) pairs. `result0` is the last sweep's `change`.
JACOBI = JobFormat("jacobi", opcode=2, words=_GRID)

# A step of multigrid, whose `sweeps` are half-sweeps. `in_stream` holds u and `weight_stream` holds g. The
# output is the correction, or with `adds` the new u, and the results are the largest of each.
MULTIGRID = JobFormat(
    "multigrid",
    opcode=8,
    words=(
        *_GRID,
        {
            "factor": 16,  # every cell's relaxation or restriction weight, as bfloat16
            "coarse": 1,  # u is zero, and `in_stream` holds each cell's own two weights instead
            "restricts": 1,  # the output is the inner rows of the next level's g; `sweeps` must be 1
            "start": 2,
            "black_first": 1,  # never with Start.COARSER, which gives only the black cells
            "adds": 1,
        },
    ),
)


def padded_columns(columns: int, step: int = JACOBI_LANES) -> int:
    """The cells that a row takes in a packet."""
    return -(-columns // step) * step
