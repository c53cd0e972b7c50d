"""The one place that imports pynq, and that knows how its releases differ."""

import ctypes
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import DeviceError

with warnings.catch_warnings():
    # Off a board it warns about the processor, and its own dependencies warn about each other.
    warnings.simplefilter("ignore")
    import pynq
    import pynq.lib.dma
    from pynqmetadata.frontends import Metadata

    if pynq.__version__.startswith("3."):
        from pynq.metadata.runtime_metadata_parser import RuntimeMetadataParser
    else:
        from pynqmetadata.views.runtime import RuntimeMetadataParser

__all__ = ["cache_syncs", "parse_hwh", "pynq", "pynq_record_path"]

_TO_DEVICE, _FROM_DEVICE = 0, 1  # XRT's directions of a sync

try:
    pynq.buffer.PynqBuffer((1,), np.uint8)
except AttributeError as error:  # NumPy 2 gives arrays a `device` that pynq cannot set
    raise DeviceError(
        f"pynq {pynq.__version__} cannot allocate memory under NumPy {np.__version__}; "
        "run: pip install 'numpy<2'"
    ) from error


def cache_syncs(buffer: Any) -> tuple[Any, Any]:
    """A PynqBuffer's `flush` and `invalidate`, with all the work that is the same in each call done once."""
    device = buffer.device
    if pynq.__version__.startswith("3.0") and hasattr(device, "handle"):
        return _xrt_sync(buffer, _TO_DEVICE), _xrt_sync(buffer, _FROM_DEVICE)
    place = buffer.bo, buffer.offset, buffer.virtual_address, buffer.nbytes
    return lambda: device.flush(*place), lambda: device.invalidate(*place)


def _xrt_sync(buffer: Any, direction: int) -> Callable[[], None]:
    """pynq 3.0 declares XRT's function anew for each call, which takes five times as long as the call."""
    sync_bo = pynq.pl_server.xrt_device.xrt.libc["xclSyncBO"]  # our own reference, with no argument types
    arguments = (
        ctypes.c_void_p(buffer.device.handle),
        buffer.bo,
        direction,
        ctypes.c_size_t(buffer.nbytes),
        ctypes.c_size_t(buffer.offset),
    )

    def sync() -> None:
        if (status := sync_bo(*arguments)) < 0:
            raise DeviceError(f"XRT could not sync a buffer with the cache: {os.strerror(-status)}")

    return sync


def pynq_record_path() -> str:
    """Where pynq records each download, whichever process made it."""
    state = pynq.pl_server.global_state
    name = "global_pl_state_.json" if hasattr(state, "_get_state_path") else "global_pl_state.json"
    return f"{state.STATE_DIR}/{name}"


def parse_hwh(path: Path) -> Any:
    return RuntimeMetadataParser(Metadata(input=str(path)))
