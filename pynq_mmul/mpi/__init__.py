"""MPI with one board a rank: offloaded collectives, and solvers that spread over the ranks.

Importing this starts MPI, as importing `mpi4py.MPI` does.
"""

from ..errors import DeviceError

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:  # its wheels raise the second when they find no MPI library
    raise DeviceError(
        f"running under MPI needs mpi4py and an MPI library ({str(error).splitlines()[0]}): "
        "pip install mpi4py mpich. mpi4py's wheel cannot load the MPICH that apt installs"
    ) from error

from .communicator import OffloadedComm, offload
from .solvers import jacobi, matmul, my_rows, poisson, run_engine

__all__ = ["MPI", "OffloadedComm", "jacobi", "matmul", "my_rows", "offload", "poisson", "run_engine"]
