"""`pynq-mmul compare`: runs one job on every device, and reports the times side by side."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from ..compare import Comparison, compare_jacobi, compare_matmul
from ..files.replace import replacing
from ..measure.references import random_operands
from ..operations.problems import sine
from ..support.arguments import require_memory
from ..support.progress import say
from .matrix_files import STANDARD_OUTPUT, check_writable, read_operands
from .options import add_config_option, add_operand_options
from .poisson import check_plot, save_plot

DEFAULT_SIZE = (512, 512, 512)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="A B", help="two matrices, as for the matmul command")
    add("--size", type=int, nargs=3, metavar=("M", "K", "N"), help="random matrices (default: 512 512 512)")
    add("--jacobi", type=int, nargs=3, metavar=("ROWS", "COLS", "SWEEPS"), help="compare Jacobi instead")
    add(
        "--device",
        action="append",
        metavar="D",
        help="run only these; repeat it or use commas. Speed-ups need c (default: all that can run)",
    )
    add_operand_options(parser)
    add_config_option(parser)
    add("-o", "--output", metavar="REPORT", help="write the report there (default: standard output)")
    add("--json", action="store_true", help="give the report as JSON")
    add("--plot", type=Path, metavar="IMAGE", help="draw the times, as in times.png")


def run(args: argparse.Namespace) -> int:
    _check_arguments(args)
    with redirect_stdout(sys.stderr):  # standard output is the report's alone
        comparison = _compare(args)
    _write_report(comparison.to_json() if args.json else str(comparison), args.output)
    if args.plot is not None and comparison.measurements:
        save_plot(comparison.plot(), args.plot)

    failures = [f"{each.device} gave a wrong result" for each in comparison.measurements if not each.correct]
    if args.device:
        failures += [f"{name} did not run: {why}" for name, why in comparison.absent.items()]
    for failure in failures:
        say(f"error: {failure}")
    return 1 if failures else 0


def _write_report(report: str, path: str | None) -> None:
    if path is None or path == "-":
        print(report)
        return
    with replacing(path) as stream:
        stream.write(f"{report}\n".encode())
    say(f"the report is in {path}")


def _check_arguments(args: argparse.Namespace) -> None:
    jobs = [job for job in (args.files, args.size, args.jacobi) if job]
    if len(jobs) > 1:
        raise ValueError("give only one of two files, --size and --jacobi")
    if len(args.files) not in (0, 2):
        raise ValueError(f"compare takes two files, A and B, not {len(args.files)}")
    if not args.files and (args.k is not None or args.signed):
        raise ValueError("-k and --signed say how to read two files")
    if args.size and min(args.size) < 1:
        raise ValueError(f"each number of --size must be 1 or more, not {min(args.size)}")
    if args.output not in (None, *STANDARD_OUTPUT):
        check_writable(args.output)
    if args.output and Path(args.output).resolve() in [Path(file).resolve() for file in args.files]:
        raise ValueError(f"{args.output}: the report would overwrite an input")
    if args.plot is not None:
        check_plot(args.plot, args.output)


def _compare(args: argparse.Namespace) -> Comparison:
    devices = args.device and [name.strip() for names in args.device for name in names.split(",")]
    if args.jacobi:
        rows, columns, sweeps = args.jacobi
        problem = sine(rows, columns)
        return compare_jacobi(problem.u, problem.f, problem.h, sweeps, devices, args.config)
    if args.files:
        path_a, path_b = args.files
        a, b = read_operands(path_a, path_b, args.k, args.signed)
    else:
        a, b = _random_operands(*(args.size or DEFAULT_SIZE))
    return compare_matmul(a, b, devices, args.config)


def _random_operands(m: int, k: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    require_memory((m, k), 1, "A")
    require_memory((k, n), 1, "B")
    require_memory((m, n), np.dtype(np.int32).itemsize, "the result")
    return random_operands(m, k, n, np.uint8)
