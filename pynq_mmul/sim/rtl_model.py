"""Verilates the RTL into shared libraries: the IP with the simulated board, and the network block."""

import os
from pathlib import Path

from ..hardware.config import Config
from ..hardware.jobs.network import NET_HEARTBEAT_CYCLES
from ..hardware.sources import (
    RTL_TOP,
    SEQUENCER_TOP,
    Sources,
    ip_sources,
    rtl_sources,
    sequencer_sources,
    write_sources,
)
from ..support.cache import cached_build, find_program, run_tool
from .model import CXX_FLAGS, LIBRARY, board_sources

# Verilator's compiler may be newer than the C++ library that Python has already loaded.
OWN_CXX_LIBRARY = "-static-libstdc++ -Wl,--exclude-libs,ALL"
VERILATOR_FLAGS = [
    *("--cc", "--build", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("-O3", "--x-assign", "fast", "--x-initial", "unique", "--no-timing"),
    "-fno-dfg",  # so that all Jacobi stages share one copy of their code, which halves the build
    *("-CFLAGS", " ".join(CXX_FLAGS), "-MAKEFLAGS", "OPT_FAST=-O2 OPT_GLOBAL=-O1"),
]
LINKING_FLAGS = ["--exe", "-LDFLAGS", f"-shared {OWN_CXX_LIBRARY}", "-o", f"../{LIBRARY}"]

LINK_LATENCY_SECONDS = 0.5e-6  # an assumption, for both PHYs and the cable


def verilator() -> list[str]:
    advice = "simulating the RTL needs Verilator 5; run scripts/setup, then `source scripts/activate`"
    return find_program("verilator", advice)


def rtl_library(config: Config) -> Path:
    native = board_sources(config, "verilated_block.h", "memory_ports.h", "rtl_ip.cpp", "rtl_sequencer.cpp")
    blocks = {SEQUENCER_TOP: sequencer_sources(config), RTL_TOP: ip_sources(config)}
    return _verilate(f"the {config.name} RTL", blocks, native)


def network_library(config: Config) -> Path:
    """A library of its own, so that it joins either form of the IP and boards without cables never run it."""
    native = board_sources(config, "verilated_block.h", "link.h", "socket_cable.h", "network.cpp")
    del native["board.cpp"], native["dma.cpp"]
    native["board_config.h"] += (
        f"constexpr uint32_t LINK_LATENCY_PS = {round(LINK_LATENCY_SECONDS * 1e12)}u;\n"
        f"constexpr uint32_t HEARTBEAT_CYCLES = {NET_HEARTBEAT_CYCLES}u;\n"
    )
    return _verilate(
        f"the {config.name} network block", {"mmul_net": rtl_sources(config, "common", "net")}, native
    )


def _verilate(what: str, blocks: dict[str, Sources], native: Sources) -> Path:
    """One library that holds a model of each block, by the name of its top, and the native code."""

    def build(folder: Path) -> None:
        units = [path.name for path in write_sources(native, folder) if path.suffix == ".cpp"]
        *others, last = blocks
        for top in others:
            _build_model(top, blocks[top], folder)
        # The last model's build also compiles the native code, and links everything.
        archives = [flag for top in others for flag in ("-LDFLAGS", f"V{top}__ALL.a")]
        _build_model(last, blocks[last], folder, *LINKING_FLAGS, *units, *archives)

    texts = [text for sources in (*blocks.values(), native) for text in sources.values()]
    inputs = [*VERILATOR_FLAGS, *LINKING_FLAGS, *texts]
    return cached_build(f"building {what} with Verilator", LIBRARY, inputs, build)


def _build_model(top: str, sources: Sources, folder: Path, *more_flags: str) -> None:
    write_sources(sources, folder)
    # Verilator's makefiles refuse a folder whose name has a space, though relative paths work there.
    making = ["-MAKEFLAGS", "CURDIR=.", "-j", str(os.cpu_count())]
    run_tool([*verilator(), *VERILATOR_FLAGS, "--top-module", top, *making, *more_flags, *sources], folder)
