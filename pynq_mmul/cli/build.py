"""`pynq-mmul build`: from the sources to an overlay, with Vitis HLS and Vivado."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from ..flow.bitstream import Build, FormFailed
from ..flow.project import Target
from ..hardware.boards import BOARDS
from ..hardware.clocks import has_mmcm
from ..hardware.config import DEFAULT_CONFIG, load_config
from ..hardware.design import IP_VLNV
from ..support.paths import PACKAGE, SOURCES
from ..support.progress import say
from .options import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--board", choices=list(BOARDS), help="default: the configuration's")
    parser.add_argument("--ip", choices=list(IP_VLNV), help="the IP's form (default: hls, or else rtl)")
    parser.add_argument("--clock", type=float, metavar="MHZ", help="a lower clock than the configuration's")
    parser.add_argument("--cosim", action="store_true", help="also co-simulate the HLS form, which is slow")
    parser.add_argument("--no-csim", action="store_true", help="leave out the HLS form's C simulation")
    parser.add_argument("--work", type=Path, metavar="FOLDER", help="the project (default: build/CONFIG-IP)")
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="default: overlays/CONFIG")
    parser.add_argument("--board-files", type=Path, metavar="FOLDER", help="if Vivado has none for the board")
    parser.add_argument("--dry-run", action="store_true", help="write the project and print the commands")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config or DEFAULT_CONFIG)
    config = replace(config, board=BOARDS.get(args.board, config.board))
    form = args.ip or ("rtl" if has_mmcm(config) else "hls")
    if args.cosim and form != "hls":
        raise ValueError("--cosim checks the HLS form, and this is a build of the RTL")
    clock_mhz = config.clock_mhz if args.clock is None else args.clock
    target = Target(config, form, clock_mhz, args.board_files)
    build = Build(target, args.work or _default_folder(target), not args.no_csim, args.cosim)
    _announce(target)
    if args.dry_run:
        print(*build.dry_run(), sep="\n")
        return 0

    in_checkout = PACKAGE.parent == SOURCES
    output = args.output or (config.folder if in_checkout else Path("overlays", config.name))
    try:
        build.run(output)
    except FormFailed as error:
        if form == "rtl" or args.ip or args.cosim:
            raise
        say(str(error))
        _build_rtl_instead(build, output, has_work_option=args.work is not None)
    print(output)
    say(f"copy it to the board with: scp -r {shlex.quote(str(output))} ubuntu@kria:")
    say("then, on the board: pynq-mmul selftest")
    return 0


def _build_rtl_instead(failed: Build, output: Path, has_work_option: bool) -> None:
    """It has a folder of its own, so that the failed build's logs stay."""
    target = replace(failed.target, form="rtl")
    folder = failed.folder / "rtl" if has_work_option else _default_folder(target)
    options = f"--ip rtl --work {folder}" if has_work_option else "--ip rtl"
    say(f"warning: the HLS form cannot be built, so the build goes on with the RTL form, as {options} would")
    _announce(target)
    Build(target, folder).run(output)
    say(f"warning: this overlay holds the RTL form. The HLS form's logs are in {failed.folder / 'logs'}")


def _default_folder(target: Target) -> Path:
    return Path("build", f"{target.config.name}-{target.form}")


def _announce(target: Target) -> None:
    name, board = target.config.name, target.config.board.name
    say(f"{name} {target.form.upper()} for the {board.upper()} at {target.actual_mhz:.4g} MHz")
