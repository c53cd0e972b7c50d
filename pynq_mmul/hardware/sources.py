"""Gathers a configuration's hardware sources into one folder, for a simulator or for AMD's tools."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..support.paths import HLS, RTL
from . import codegen
from .config import Config
from .cpp_wiring import cpp_engines
from .engines import ENGINES, engines_in
from .sv_wiring import sv_engines

Sources = dict[str, str]  # from file name to text, in the order to compile them

HLS_TOP = "mmul_top"
RTL_TOP = "mmul_top"
SEQUENCER_TOP = "mmul_sequencer"
HLS_TEST_BENCH = ("testbench.cpp", "testbench.h")  # how the names of its files end


def rtl_sources(config: Config, *folders: str) -> Sources:
    """The generated package, then the modules in the named folders of rtl/."""
    paths = [path for folder in folders for path in sorted((RTL / folder).glob("*.sv"))]
    sources = read_sources(packages_first(paths))
    constants = codegen.constants(config)
    for name in sources:
        if name.endswith("_pkg.sv"):  # Yosys lets no package refer to another
            sources[name] = re.sub(r"mmul_pkg::(\w+)", lambda found: str(constants[found[1]]), sources[name])
    return {"mmul_pkg.sv": codegen.sv_package(config)} | sources


def ip_sources(config: Config) -> Sources:
    """The RTL form of the IP, with the engines that `config` has."""
    folders = [engine.name for engine in engines_in(config.engines)]
    wiring = f"{codegen.NOTICE.format(config.name)}\n{sv_engines(config.engines)}"
    return rtl_sources(config, "", "common", *folders) | {"mmul_engines.sv": wiring}


def sequencer_sources(config: Config) -> Sources:
    return rtl_sources(config, "common", "sequencer")


def hls_sources(config: Config) -> Sources:
    """The generated headers, then the C++ of the IP and of its test bench."""
    generated = {
        "mmul_config.h": codegen.cpp_header(config),
        "mmul_control.inc": codegen.hls_control_pragmas(config),
        "mmul_engines.h": f"{codegen.NOTICE.format(config.name)}\n{cpp_engines(config.engines)}",
    }
    absent = tuple(engine.name for engine in ENGINES if not engine.is_in(config.engines))
    paths = sorted([*HLS.glob("*.h"), *HLS.glob("*.cpp")])
    return generated | read_sources([path for path in paths if not path.name.startswith(absent)])


def packages_first(paths: list[Path]) -> list[Path]:
    """A SystemVerilog package must be compiled before the modules that use it."""
    return sorted(paths, key=lambda path: not path.stem.endswith("_pkg"))


def read_sources(paths: list[Path]) -> Sources:
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def write_sources(sources: Mapping[str, str], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in sources]
