"""Compiles the HLS C++ and the simulated board into one shared library."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import DeviceError
from ..hardware.clocks import has_mmcm
from ..hardware.config import Config
from ..hardware.sources import HLS_TEST_BENCH, Sources, hls_sources, read_sources, write_sources
from ..support.cache import cached_build, run_tool
from .model import CXX_FLAGS, LIBRARY, NATIVE, board_sources, compiler


def hls_library(config: Config) -> Path:
    if has_mmcm(config):
        raise DeviceError(f"{config.name} runs its DSPs on a second clock, which only the rtl device has")
    return compile_board(f"the {config.name} HLS IP", hls_board_sources(config), "-O3")


def hls_board_sources(config: Config) -> Sources:
    """The IP without its test bench, the board around it, and stand-ins for AMD's headers."""
    ip = {name: text for name, text in hls_sources(config).items() if not name.endswith(HLS_TEST_BENCH)}
    board = board_sources(config, "hls_pipes.h", "hls_ip.cpp", "sequencer_model.cpp")
    return stand_in_headers() | ip | board


def stand_in_headers(integers: bool = True) -> Sources:
    """Our versions of the Vitis HLS headers: the streams, and `ap_int.h` unless AMD's is to be used."""
    folders = ["hls_streams", "hls_integers"] if integers else ["hls_streams"]
    return read_sources([path for folder in folders for path in sorted((NATIVE / folder).glob("*.h"))])


def compile_board(what: str, sources: Sources, optimisation: str) -> Path:
    """The library, from the cache if it is there. `what` names it for the user."""
    # On Arm, the compiler would fuse a float product with a sum, which the hardware rounds apart.
    flags = [*CXX_FLAGS, optimisation, "-ffp-contract=off", "-I."]

    def build(folder: Path) -> None:
        units = [path for path in write_sources(sources, folder) if path.suffix == ".cpp"]
        command = [*compiler(), *flags]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda unit: run_tool([*command, "-c", unit.name], folder), units))
        objects = [unit.with_suffix(".o") for unit in units]
        run_tool([*command, "-shared", "-o", LIBRARY, *objects], folder)

    return cached_build(f"compiling {what}", LIBRARY, [*flags, *sources.values()], build)
