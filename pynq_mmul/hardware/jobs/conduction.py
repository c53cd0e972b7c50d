"""The Jacobi engine's job for conduction, and the arithmetic of all devices. See docs/jacobi-engine.md.

Packets hold rows of float32 values, in one of these forms. Cells beyond a packet's edges count as zero.

    plain      four cells a beat
    state      a cell a beat: p, q, x, u
    stencil    a cell a beat: east, south, loss, and a word that is ignored
    work       a pair of cells a beat: r of the red one, r of the black, the red one's e and its residual
    smoother   a pair a beat: east of its even and odd cell, and south of its red and black cell, as four
               bfloat16; then the reciprocals of the red and the black cell
"""

from enum import IntEnum

from ..layout import JobFormat

HALF_SWEEPS = 4  # on each side of a V-cycle
# Values below 2**MIN_VALUE_LOG2 are flushed to zero, and no conductance lies between zero and
# 2**MIN_CONDUCTANCE_LOG2. So no sum is subnormal, and devices agree whether they have subnormals or not.
MIN_VALUE_LOG2 = -56
MIN_CONDUCTANCE_LOG2 = -20
MAX_TERM_LOG2 = 62  # in a dot product's units. A larger term is left out of its sum

CONDUCTION_COLUMN_STEP = 8  # a plain row of the next level is then whole beats too


class Pass(IntEnum):
    """Each comment gives the packets on `in`, `side` and `weight`, and then the output."""

    EXCHANGE = 0  # a beat of alpha, beta and scale, -, -: a beat of the totals so far, which it clears
    READ = 1  # -, state, -: plain u + (x + alpha p)
    LOAD = 2  # plain u, -, -: state
    RESTART = 3  # plain f, state, stencil: state
    SEARCH = 4  # plain z, state, stencil: state
    DOWN = 5  # work, state, smoother: work, whose r is the input's plus alpha q
    RESTRICT = 6  # the finer level's even rows of work, its odd rows, smoother: work
    UP = 7  # work, plain z of the next level with each row twice, smoother: plain z


CONDUCTION = JobFormat(
    "conduction",
    opcode=9,
    words=(
        {"rows": 24},
        {
            "columns": 16,  # these and the halos are multiples of CONDUCTION_COLUMN_STEP
            "kind": 3,  # a Pass
            "from_zero": 1,  # DOWN has no `in` packet, or UP no `side` packet, and takes zeros instead
        },
        {"halo_left": 16, "halo_right": 16},  # columns that are left out of the output
        # The rows whose cells count toward the totals, if they go out. A slab leaves out its halo rows.
        {"first_counted": 8, "end_counted": 24},
    ),
)
