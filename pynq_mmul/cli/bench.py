"""`pynq-mmul bench`: runs benchmark suites."""

import argparse
from importlib import import_module
from pathlib import Path

from ..bench import DEFAULT_SUITES, SUITES, Settings
from ..errors import DeviceError
from ..support.progress import say
from .options import add_device_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    suites = "; ".join(f"{name}: {summary}" for name, summary in SUITES.items())
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{suites} (default: {' '.join(DEFAULT_SUITES)})"
    )
    add_device_options(parser)
    parser.add_argument("--quick", action="store_true", help="small sizes only")
    parser.add_argument("--plot", type=Path, metavar="FOLDER", help="draw the suites' curves there")


def run(args: argparse.Namespace) -> int:
    for name in args.suites:
        if name not in SUITES:
            raise ValueError(f"unknown suite {name!r}; choose from {', '.join(SUITES)}")
    settings = Settings(args.device, args.config, args.quick, args.plot)
    status = 0
    for name in args.suites or DEFAULT_SUITES:
        try:
            for table in import_module(f"..bench.{name.replace('-', '_')}", __package__).run(settings):
                print(table, end="\n\n", flush=True)
        except DeviceError as error:
            say(f"error: the {name} suite cannot run: {error}")
            status = 1
    return status
