"""Installs packages from conda-forge into one folder, with no conda needed.

By default they are Python, Verilator, Yosys, PoCL and MPI.
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from rattler import Platform, VirtualPackage, install, solve

PACKAGES = [
    "python 3.11.*",
    "pip",
    "uv",
    "verilator >=5.046",
    "yosys 0.69.*",  # the release that flow/area.json was measured with
    "pocl-cpu >=7",
    "ocl-icd",
    "mpich",
    "mpi4py >=4",
    "make",
    "ccache",
    "tk",
]


async def install_tools(prefix: Path, packages: list[str], platform: Platform) -> None:
    records = await solve(
        ["conda-forge"],
        packages,
        platforms=[platform, Platform("noarch")],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, platform=platform, show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", type=Platform, default=Platform.current(), help="such as linux-aarch64")
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="*", default=PACKAGES)
    args = parser.parse_args()
    asyncio.run(install_tools(args.folder.resolve(), args.packages, args.platform))


if __name__ == "__main__":
    main()
    os._exit(0)  # rattler's threads can abort Python as it shuts down
