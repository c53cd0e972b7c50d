"""The `opencl` device."""

from ...errors import DeviceError
from ..backend import Backend

# A plain `pip install pyopencl` would replace a Kria's typing_extensions.
INSTALL_ADVICE = (
    "in the source folder, run: pip install '.[opencl]'. "
    "On a Kria, first run: sudo apt install pocl-opencl-icd ocl-icd-opencl-dev"
)
CACHE_ADVICE = "set XDG_CACHE_HOME to a folder that you can write to"


def require_pyopencl() -> None:
    try:
        import pyopencl  # noqa: F401
    except ImportError as error:
        raise DeviceError(f"the opencl device needs PyOpenCL ({error}); {INSTALL_ADVICE}") from error


def open_backend(selector: str) -> Backend:
    require_pyopencl()
    from .backend import open_first_working

    try:
        return open_first_working(selector)
    except OSError as error:
        raise DeviceError(f"PyOpenCL cannot write its cache ({error}); {CACHE_ADVICE}") from error
