"""scripts/arm/setup installs the extras as the README says, and fails if that replaces a board's package.

These tests show that what it installed works. test_devices.py covers `opencl` and `models`.
"""

import pytest

from .emulator import PYTHON, run

pytestmark = pytest.mark.slow

USES = {
    "scipy": "import scipy.io, scipy.sparse",
    "plot": "from matplotlib.figure import Figure; import io; Figure().savefig(io.BytesIO())",
    "notebooks": "import pyverilator, pynq_mmul.bench.pretrained",
}
ALLREDUCE = "from pynq_mmul.mpi import MPI; assert MPI.COMM_WORLD.allreduce(1) == 2"


@pytest.mark.parametrize("extra", USES)
def test_the_extra_loads(extra):
    run(PYTHON, "-c", USES[extra])


def test_mpi4py_works_with_the_mpich_that_pip_installs():
    run("mpiexec", "-n", "2", PYTHON, "-c", ALLREDUCE)
