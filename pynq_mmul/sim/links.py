"""A simulated Kria with its network block in the path, and two link ports to plug cables into."""

import ctypes
import socket
import weakref
from ctypes import POINTER, c_bool, c_double, c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from ..hardware.config import Config
from .board import SimulatedKria
from .rtl_model import network_library

LINE_RATES = {"1g": 1e9, "10g": 10e9}  # bits a second


class LinkCounts(ctypes.Structure):
    """What a port has sent. The last two are the cycles at which data last began to leave and had arrived."""

    _fields_ = [
        (name, c_uint64)
        for name in ("frames", "dropped", "corrupted", "underruns", "payload_offered", "payload_arrived")
    ]


_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "node_create": (c_void_p, c_void_p, c_uint32),
    "node_destroy": (None, c_void_p),
    "node_program": (None, c_void_p),
    "node_cycle": (c_uint64, c_void_p),
    "node_last_beat": (c_uint64, c_void_p),
    "node_counts": (POINTER(LinkCounts), c_void_p, c_int),
    "node_lead": (None, c_void_p, c_int, c_void_p, c_int),
    "node_plug": (None, c_void_p, c_int, c_int),
    "node_set_noise": (None, c_void_p, c_int, c_double, c_double, c_uint32, c_uint64),
    "ring_create": (c_void_p,),
    "ring_add": (None, c_void_p, c_void_p),
    "ring_destroy": (None, c_void_p),
    "ring_set_apart": (None, c_void_p, c_bool),
    "ring_run": (c_uint64, c_void_p, c_uint64, c_uint64),
}


@cache
def _load(path: Path) -> ctypes.PyDLL:
    library = ctypes.PyDLL(str(path))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class LinkedKria(SimulatedKria):
    """Pass it to `MMulOverlay(device=...)`. The network block is RTL whichever `form` the IP has."""

    def __init__(self, form: str, config: Config, link: str = "1g") -> None:
        if not config.engines.links:
            raise ValueError(f"the {config.name} configuration has no links; kr260 and small have")
        if link not in LINE_RATES:
            raise ValueError(f"unknown link {link!r}; choose one of {', '.join(LINE_RATES)}")
        super().__init__(form, config)
        self.link = link
        self.native = _load(network_library(config))
        picoseconds_a_byte = round(8e12 / LINE_RATES[link])
        self.node = self.native.node_create(self.fabric.handle, picoseconds_a_byte)
        weakref.finalize(self, self.native.node_destroy, self.node).atexit = False

    def download(self, bitstream: Any, parser: Any = None) -> None:
        super().download(bitstream, parser)
        self.native.node_program(self.node)

    def plug(self, port: int, cable: socket.socket | None) -> None:
        """Cables `port` to a board in another process, or with None unplugs it.

        The board takes over `cable`, a connected stream socket. Its peer counts as alive, however slow,
        until the socket closes.
        """
        self.native.node_plug(self.node, _checked(port), cable.fileno() if cable else -1)
        if cable:
            cable.close()

    def counts(self, port: int) -> LinkCounts:
        return LinkCounts.from_buffer_copy(self.native.node_counts(self.node, _checked(port)).contents)


def _checked(port: int) -> int:
    if port not in (0, 1):
        raise ValueError(f"a board has ports 0 and 1, not {port!r}")
    return port
