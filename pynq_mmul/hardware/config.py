"""Hardware configurations, each read from overlays/<name>/config.ini."""

from configparser import ConfigParser
from dataclasses import dataclass
from pathlib import Path

from ..support.paths import OVERLAYS
from .boards import Board, find_board

DEFAULT_CONFIG = "kv260"


@dataclass(frozen=True)
class Engines:
    """What a bitstream holds. The IP reports each field, in this order, to an identify job.

    A configuration leaves an engine out by giving none of its sizes.
    """

    memory_ports: int = 1  # that the sequencer uses: 1, 2 or 4
    stream_bytes: int = 16  # in a word of the IP's data streams: 16, or 16 for each port
    links: int = 0  # board-to-board links beside the IP
    matmul_depth: int = 0  # the bytes of a pixel, or of a row of A, that the array takes at once
    matmul_columns: int = 0  # of B, likewise: 16 or 32
    matmul_pumps: int = 0  # pixels a cycle: 1, or 2 with the DSPs on a doubled clock
    matmul_image_bytes: int = 0  # of the buffer that windows are read from
    matmul_b_tiles: int = 0  # 16x16 tiles of B that the chip holds
    matmul_sum_words: int = 0  # for each pump, words of `matmul_columns` sums that wait for the output
    matmul_max_pool_words: int = 0  # in a row of results that are pooled as they leave; 0 leaves that out
    jacobi_stages: int = 0  # sweeps in one pass
    jacobi_width: int = 0  # columns in a line buffer
    jacobi_conduction_width: int = 0  # likewise for conduction, which 0 leaves out

    @property
    def macs_per_cycle(self) -> int:
        return self.matmul_depth * self.matmul_columns * self.matmul_pumps


@dataclass(frozen=True)
class Config:
    """What one overlay is built from: a board, a clock and the engines' sizes."""

    name: str
    board: Board
    clock_mhz: float
    engines: Engines

    @property
    def folder(self) -> Path:
        return OVERLAYS / self.name


def config_names() -> list[str]:
    return sorted(path.parent.name for path in OVERLAYS.glob("*/config.ini"))


def load_config(name: str = DEFAULT_CONFIG) -> Config:
    ini = _read_ini(name)
    engines = Engines(**{key: int(value) for key, value in ini["engines"].items()})
    return Config(name, find_board(ini["design"]["board"]), float(ini["design"]["clock_mhz"]), engines)


def _read_ini(name: str) -> ConfigParser:
    """With `extends = OTHER` under [design], whatever the file leaves out comes from that configuration."""
    if name not in config_names():
        raise ValueError(f"unknown configuration {name!r}; choose one of {', '.join(config_names())}")
    own = ConfigParser()
    own.read(OVERLAYS / name / "config.ini", encoding="utf-8-sig")
    if "extends" not in own["design"]:
        return own
    ini = _read_ini(own["design"]["extends"])
    ini.read_dict(own)
    return ini
