"""The files of a project folder: all that AMD's tools read, with no path that leads outside it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..hardware import clocks, design
from ..hardware.boards import Board
from ..hardware.config import Config
from ..hardware.engines import has_pipe_streams
from ..hardware.ethernet import ETHERNET_TOP, ethernet_constraints, external_ports
from ..hardware.sources import HLS_TEST_BENCH, HLS_TOP, Sources, hls_sources, read_sources, rtl_sources
from ..support.paths import SCRIPTS
from .blocks import rtl_blocks
from .tcl import settings_script
from .wrappers import module_ports, wrapper, wrapper_name


@dataclass(frozen=True)
class Target:
    """What to build."""

    config: Config
    form: str  # of the IP: "hls" or "rtl"
    clock_mhz: float  # at most
    board_files: Path | None = None

    def __post_init__(self) -> None:
        name, links, board = self.config.name, self.config.engines.links, self.config.board
        if links and not board.ethernet_pins:
            raise ValueError(f"{name} has Ethernet links, and the {board.name.upper()} has no pins for them")
        if self.form == "hls" and clocks.has_mmcm(self.config):
            raise ValueError(f"{name} runs its DSPs on a second clock, which only --ip rtl can do")
        slowest = clocks.min_clock_mhz(self.config)
        if not slowest <= self.clock_mhz <= self.config.clock_mhz:
            raise ValueError(
                f"the {name} configuration takes a clock from {slowest} to {self.config.clock_mhz:g} MHz, "
                f"not {self.clock_mhz:g}"
            )
        if self.board_files and not self.board_files.is_dir():
            raise ValueError(f"{self.board_files} is not a folder of board files")

    @property
    def clocked_config(self) -> Config:
        return replace(self.config, clock_mhz=self.clock_mhz)

    @property
    def actual_mhz(self) -> float:
        return clocks.actual_clock_mhz(self.clocked_config)


def project_files(target: Target) -> Sources:
    """Every file of the project, by its path in the folder."""
    blocks = rtl_blocks(target.config, target.form)
    if clocks.has_mmcm(target.config):
        blocks[clocks.CLOCKS_TOP] = rtl_sources(target.config, "clocks")
    rtl = _in_sources_folder(_rtl_files(blocks, target.actual_mhz))
    hls = _in_sources_folder(_hls_files(target.config)) if target.form == "hls" else {}

    design_variables = _design_variables(target) | {"rtl_files": list(rtl)}
    if ETHERNET_TOP in blocks:
        design_variables |= _ethernet_variables(target.config.board, blocks[ETHERNET_TOP])
    settings = {  # three files, so that a change reruns only the stages that read it
        "settings.tcl": settings_script(_board_variables(target)),
        "hls_settings.tcl": settings_script(_hls_variables(target.config, hls)),
        "design_settings.tcl": settings_script(design_variables),
        "constraints.xdc": _constraints(target.config),
    }
    scripts = read_sources(sorted(SCRIPTS.glob("*.tcl")))
    return settings | {f"scripts/{name}": text for name, text in scripts.items()} | hls | rtl


def _in_sources_folder(sources: Sources) -> Sources:
    return {f"sources/{name}": text for name, text in sources.items()}


def _rtl_files(blocks: dict[str, Sources], clock_mhz: float) -> Sources:
    """The modules of all blocks, and then a wrapper for each block's top."""
    files: Sources = {}
    for sources in blocks.values():
        files |= sources
    for top, sources in blocks.items():
        files[f"{wrapper_name(top)}.v"] = wrapper(top, sources, clock_mhz)
    return files


def _board_variables(target: Target) -> dict[str, object]:
    board = target.config.board
    return {
        "part": board.part,
        "board": board.name,
        "board_preset": board.preset,
        "board_files": target.board_files.absolute().as_posix() if target.board_files else "",
    }


def _hls_variables(config: Config, files: Sources) -> dict[str, object]:
    units = [name for name in files if name.endswith(".cpp")]
    return {
        "part": config.board.part,
        "hls_vlnv": design.IP_VLNV["hls"],
        # A lower clock is meant to leave Vivado slack, which HLS would use up if it aimed lower too.
        "hls_clock_mhz": config.clock_mhz,
        "hls_top": HLS_TOP,
        "hls_files": [unit for unit in units if not unit.endswith(HLS_TEST_BENCH)],
        "hls_test_bench": [unit for unit in units if unit.endswith(HLS_TEST_BENCH)],
    }


def _constraints(config: Config) -> str:
    board = config.board
    parts = []
    if board.fan_pin:
        pin = f"PACKAGE_PIN {board.fan_pin} IOSTANDARD LVCMOS33"
        parts.append(f"set_property -dict {{{pin}}} [get_ports fan_en_b]\n")
    if clocks.has_mmcm(config):
        parts.append(clocks.clock_constraints())
    if config.engines.links:
        parts.append(ethernet_constraints(board))
    return "\n".join(parts)


def _hls_files(config: Config) -> Sources:
    """With each .inc file written out in place: AMD documents pragmas only in a function's own text."""
    sources = hls_sources(config)
    return {
        name: re.sub(r'#include "(\w+\.inc)"\n', lambda include: sources[include[1]], text)
        for name, text in sources.items()
        if not name.endswith(".inc")
    }


def _design_variables(target: Target) -> dict[str, object]:
    cells = {
        cell.name: {
            "vlnv": vlnv,
            "address": f"{cell.address:#x}",
            "interface": cell.interface,
            "segment": design.register_segment(vlnv),
            "settings": settings,
        }
        for cell, (vlnv, settings) in design.addressed_cells(target.config, target.form).items()
    }
    board = target.config.board
    return {
        "memory": {segment: [f"{value:#x}" for value in place] for segment, place in board.memory.items()},
        "has_fan": int(bool(board.fan_pin)),
        "has_mmcm": int(clocks.has_mmcm(target.config)),
        "clocks": clocks.CLOCKS_NAME,
        "clocks_vlnv": design.module_vlnv(clocks.CLOCKS_TOP),
        "form": target.form,
        "clock_mhz": target.actual_mhz,
        "min_clock_mhz": clocks.min_clock_mhz(target.config),
        "power_budget_watts": board.power_watts or "",
        "overlay_name": design.OVERLAY_NAME,
        "ip": design.IP.name,
        "dma": design.DMA.name,
        "gpio": design.RESET.name,
        "sequencer": design.SEQUENCER.name,
        "memory_masters": [
            f"{design.MEMORY_MASTER}{port}" for port in range(target.config.engines.memory_ports)
        ],
        "net": design.NETWORK.name,
        "has_pipe_streams": int(has_pipe_streams(target.config.engines)),
        "address_range": f"{design.ADDRESS_RANGE:#x}",
        "processor_settings": design.processor_settings(target.clocked_config),
        "cells": cells,
    }


def _ethernet_variables(board: Board, sources: Sources) -> dict[str, object]:
    return {
        "ethernet": design.ETHERNET_NAME,
        "ethernet_vlnv": design.module_vlnv(ETHERNET_TOP),
        "link_pins": [
            port.name for port in module_ports(ETHERNET_TOP, sources) if port.name.startswith("link")
        ],
        "ethernet_ports": {port.name: [port.direction, port.width] for port in external_ports(board)},
    }
