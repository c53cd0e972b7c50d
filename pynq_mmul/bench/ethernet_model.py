"""What a call should take on real boards: offloaded, and in MPI over their ordinary gigabit Ethernet.

The host's instructions are counted, and every other constant is an assumption. None was measured on a Kria.
"""

import math
from typing import NamedTuple

from ..measure.host_bounds import HOST_INSTRUCTIONS
from ..measure.projection import SECONDS_PER_INSTRUCTION

HOST_START_SECONDS = HOST_INSTRUCTIONS["allreduce"] * SECONDS_PER_INSTRUCTION
MPI4PY_CALL_SECONDS = 30e-6  # about 20 times an x86's time
COPY_BYTES_PER_SECOND = 1.5e9  # into or out of a DMA buffer, with the cache upkeep
MESSAGE_SECONDS = 60e-6  # one way, through two TCP stacks and a switch
TCP_BYTES_PER_SECOND = 117e6  # each way, on the one port that MPI has
MPI_CALLS_PER_SOLVE = 25  # at most, in which the ranks check each other's input and pass its edge rows
COUNTED_CELLS = 1024 * 1024  # of the grids whose instructions HOST_INSTRUCTIONS gives

ASSUMPTIONS = (
    f"Assumed: a host takes {HOST_START_SECONDS * 1e6:.0f} us for an offloaded call and copies "
    f"{COPY_BYTES_PER_SECOND / 1e9:g} GB/s; mpi4py takes {MPI4PY_CALL_SECONDS * 1e6:g} us a call, and TCP "
    f"{MESSAGE_SECONDS * 1e6:g} us a message and {TCP_BYTES_PER_SECOND / 1e6:g} MB/s."
)


class GridCall(NamedTuple):
    """One rank's part in a call that sends u and f to its board, and fetches u."""

    operation: str  # its name in HOST_INSTRUCTIONS
    rows: int
    columns: int
    halo_rows: int
    starts: int

    def host_seconds(self, boards: int) -> float:
        """The counted instructions are taken to go with the cells, so each start is added to them."""
        cells = self.rows * self.columns
        instructions = HOST_INSTRUCTIONS[self.operation] * cells / COUNTED_CELLS
        alone = instructions * SECONDS_PER_INSTRUCTION + self.starts * HOST_START_SECONDS
        if boards == 1:
            return alone
        copies = 2 * 3 * 4 * cells / COPY_BYTES_PER_SECOND  # two more of each of the three float32 grids
        halos = 2 * mpi_halo_seconds(4 * self.halo_rows * self.columns)
        return alone + copies + halos + MPI_CALLS_PER_SOLVE * mpi_allreduce_seconds(boards, 8)


def offloaded_seconds(fabric_seconds: float, given_bytes: int) -> float:
    """For a call that gets as many bytes as it gives."""
    return HOST_START_SECONDS + fabric_seconds + 2 * given_bytes / COPY_BYTES_PER_SECOND


def mpi_allreduce_seconds(boards: int, size: int) -> float:
    """The quicker of recursive doubling, and a reduce-scatter with an allgather. Adding is taken as free."""
    rounds = math.ceil(math.log2(boards))
    doubling = rounds * (MESSAGE_SECONDS + size / TCP_BYTES_PER_SECOND)
    halving = 2 * (rounds * MESSAGE_SECONDS + (1 - 1 / boards) * size / TCP_BYTES_PER_SECOND)
    return MPI4PY_CALL_SECONDS + min(doubling, halving)


def mpi_halo_seconds(size: int) -> float:
    """Both neighbours' blocks share the one port."""
    return MPI4PY_CALL_SECONDS + MESSAGE_SECONDS + 2 * size / TCP_BYTES_PER_SECOND
