"""Finds Vivado and Vitis HLS, and runs them."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from ..errors import DeviceError
from ..support.progress import say

INSTALL_ROOTS = [
    Path(parent, vendor).expanduser()
    for parent in ("/tools", "/opt", "~", "C:/")
    for vendor in ("Xilinx", "AMD")
]
VIVADO = ["vivado", "-mode", "batch", "-nolog", "-nojournal", "-notrace", "-source"]
# vitis-run came with 2023.1, and vitis_hls went in 2025.
VITIS_RUN = ["vitis-run", "--mode", "hls", "--tcl"]
VITIS_HLS = ["vitis_hls", "-f"]
PROGRESS_SECONDS = 20

_HEADING = re.compile(r"Phase \d|Start(ing)? \w|Command: |INFO: \[HLS 200-(10|111)\] \w")
_HEADING_CHARACTERS = 80
_REMEDY = "install release 2022.1 or later with the Kria SOMs, and run `source <its folder>/settings64.sh`"


def find_vivado() -> list[str]:
    """The command, less the script. PATH comes first, and then the newest release in the usual places."""
    command = _find([VIVADO], [None, *_named_by("XILINX_VIVADO"), *_installed_vivados()])
    if not command:
        raise DeviceError(f"Vivado was not found: {_REMEDY}")
    return command


def find_hls(vivado: str) -> list[str]:
    """The command, less the script. The release that `vivado` belongs to comes first."""
    home = Path(vivado).resolve().parent.parent
    same_release = [
        home.parent.parent / "Vitis_HLS" / home.name / "bin",
        home.parent.parent / "Vitis" / home.name / "bin",
        home.parent / "Vitis" / "bin",
    ]
    folders = [*same_release, None, *_named_by("XILINX_HLS", "XILINX_VITIS")]
    command = _find([VITIS_RUN, VITIS_HLS], folders)
    if not command:
        raise DeviceError(
            f"Vitis HLS was not found, as vitis-run or vitis_hls: {_REMEDY}. With Vivado alone, use --ip rtl"
        )
    return command


def run_logged(command: list[str], folder: Path, log: Path, title: str) -> int:
    """Runs a tool and returns its exit status. Now and then it shows the last heading in the tool's log."""
    started = time.monotonic()
    with log.open("wb") as written, log.open(encoding="utf-8", errors="replace") as read:
        # With no input, a tool that falls back to its prompt ends instead of waiting.
        tool = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=written, stderr=written)
        heading = ""
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return tool.wait(timeout=PROGRESS_SECONDS)
                for line in filter(_HEADING.match, read.readlines()):
                    heading = line.strip()[:_HEADING_CHARACTERS]
                say(f"{title}: {timedelta(seconds=round(time.monotonic() - started))} {heading}")
        finally:
            tool.terminate()


def _installed_vivados() -> list[Path]:
    """The `bin` folders in the usual places, newest release first."""
    releases = {}
    for root in INSTALL_ROOTS:
        for folder in root.glob("Vivado/20*/bin"):  # up to 2024.2
            releases[folder] = folder.parent.name
        for folder in root.glob("20*/Vivado/bin"):  # since then
            releases[folder] = folder.parent.parent.name
    return sorted(releases, key=releases.__getitem__, reverse=True)


def _named_by(*variables: str) -> list[Path]:
    return [Path(os.environ[name], "bin") for name in variables if os.environ.get(name)]


def _find(commands: list[list[str]], folders: Iterable[Path | None]) -> list[str]:
    """None among the folders stands for PATH."""
    for folder in folders:
        for program, *options in commands:
            if found := shutil.which(program, path=folder):
                return [os.path.abspath(found), *options]
    return []
