"""8-bit matrix multiply, Jacobi solvers and MPI collectives on AMD Kria boards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DeviceError

if TYPE_CHECKING:
    from .api import matmul, open
    from .distributed.ring import cluster
    from .overlay import MMulOverlay
    from .quantization.quantizer import quantize

__all__ = ["DeviceError", "MMulOverlay", "cluster", "matmul", "open", "quantize"]

# Loaded on first use: pynq alone takes a second to import.
_MODULE_OF = {
    "open": ".api",
    "matmul": ".api",
    "MMulOverlay": ".overlay",
    "cluster": ".distributed.ring",
    "quantize": ".quantization.quantizer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULE_OF[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
