"""The problem and the output of `pynq-mmul jacobi`, apart from whatever solves it."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..files.replace import replacing
from ..operations.problems import ALL_ROWS, PROBLEMS, Problem
from ..poisson import conversion
from ..poisson.conduction.geometry import make_geometry
from ..poisson.conduction.solver import check_inputs
from ..poisson.jacobi import needs_conduction
from ..poisson.problem import Poisson, check_grid, check_spacing
from ..poisson.request import Request, check_request
from ..poisson.solution import GridSolution
from ..support.arguments import OperandError
from ..support.convergence import Stop
from ..support.progress import say
from .matrix_files import check_output, check_writable, read_matrix, write_matrix
from .options import check_waveform

NOT_CONVERGED = 3
DEFAULT_PROBLEM = "hot-edge"
DEFAULT_SIZE = (64, 64)
PLOT_FORMATS = ("png", "svg", "pdf", "jpg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "grid", nargs="?", metavar="U", help="the starting grid, as CSV or .npy; its outer ring is held fixed"
    )
    add("-f", "--source", metavar="F", help="the right-hand side of -laplace(u) = f, in the shape of U")
    add(
        "--fixed",
        metavar="MASK",
        help="in the shape of U: 1 or 255 for a cell that keeps its value, and 0 elsewhere",
    )
    add(
        "--spacing",
        "--h",
        type=_spacing,
        metavar="H|DOWN,ACROSS",
        help="the distance between cells of U (default: 1)",
    )
    add(
        "--k",
        type=_number_or_file,
        metavar="K",
        help="solve -div(k grad u) + loss u = f with this k: a number, or a file in the shape of U",
    )
    add("--loss", type=_number_or_file, metavar="LOSS", help="a number or a file, likewise (default: 0)")
    add("--problem", choices=PROBLEMS, help=f"a built-in problem, in place of U (default: {DEFAULT_PROBLEM})")
    add("--size", type=_size, metavar="N|RxC", help=f"of the built-in problem (default: {DEFAULT_SIZE[0]})")
    add("--iterations", type=int, metavar="N", help="plain sweeps to do; with --tol, the most to do")
    add(
        "--tol",
        type=float,
        metavar="T",
        help="the largest distance from the exact solution to allow, or else exit with status 3 "
        "(default: 1e-6 of the largest value, or 1e-12 of it in float64)",
    )
    add("--dtype", choices=["float32", "float64"], default="float32", help="of the answer (default: float32)")
    add("-o", "--output", metavar="OUT", help="a .csv or .npy file (default: CSV on standard output)")
    add("--plot", type=Path, metavar="IMAGE", help="draw the field and the convergence curve, as in plot.png")


def check_arguments(args: argparse.Namespace) -> None:
    """Refuses all that it can, since opening a device may take long."""
    asked = request(args)
    if is_conduction(args):
        asked.refuse_plain_sweeps()
    check_output(args.output)
    check_waveform(args, *input_files(args), args.output, args.plot)
    if args.plot is not None:
        check_plot(args.plot, args.output)
    if args.grid is None:
        if input_files(args) or args.spacing is not None or is_conduction(args):
            raise ValueError(
                "--k, --loss, --source, --fixed and --spacing go with a grid file; "
                "a built-in problem has its own"
            )
    elif args.problem is not None or args.size is not None:
        raise ValueError(f"--problem and --size make a built-in problem, so they cannot go with {args.grid}")
    elif input_files(args).count("-") > 1:
        raise ValueError("only one of U, F, MASK, K and LOSS can come from standard input")


def request(args: argparse.Namespace) -> Request:
    return check_request(args.iterations, args.tol, args.dtype)


def input_files(args: argparse.Namespace) -> list[str]:
    return [path for path in _files_by_operand(args).values() if isinstance(path, str)]


def is_conduction(args: argparse.Namespace) -> bool:
    return needs_conduction(spacing(args), args.k, args.loss)


def set_up(args: argparse.Namespace) -> Problem:
    if args.grid is None:
        return built_in(args)
    given = {
        name: read_matrix(value) if isinstance(value, str) else value
        for name, value in _files_by_operand(args).items()
    }
    problem = Problem(h=spacing(args), **given)
    with naming_files(args):
        if is_conduction(args):
            geometry = make_geometry(problem.u.shape, problem.h, problem.fixed, problem.k, problem.loss)
            check_inputs(geometry, problem.u, problem.f)
        else:
            check_values(args, check_grid(problem.u, problem.f, problem.h, problem.fixed))
    return problem


def check_values(args: argparse.Namespace, problem: Poisson) -> None:
    conversion.check_values(problem, request(args))


def arguments_of_jacobi(
    args: argparse.Namespace, problem: Problem
) -> tuple[Any, Any, Any, Any, Any, Any, Any]:
    return problem.u, problem.f, problem.h, args.iterations, args.tol, problem.fixed, args.dtype


def built_in(args: argparse.Namespace, part: slice = ALL_ROWS) -> Problem:
    rows, columns = args.size or DEFAULT_SIZE
    return PROBLEMS[args.problem or DEFAULT_PROBLEM](rows, columns, part)


def spacing(args: argparse.Namespace) -> Any:
    return 1.0 if args.spacing is None else args.spacing


@contextmanager
def naming_files(args: argparse.Namespace, first_row: int = 0) -> Iterator[None]:
    """For checks of the files' values, from `first_row` on."""
    try:
        yield
    except OperandError as error:
        row, column = (index + 1 for index in error.index)
        file = _files_by_operand(args)[error.name]
        place = f"row {first_row + row}, column {column}"
        raise ValueError(f"{file}: {place} of the grid: {error.problem}") from None
    except ValueError as error:
        raise ValueError(f"{' and '.join(input_files(args))}: {error}") from None


def write_out(args: argparse.Namespace, problem: Problem, solution: GridSolution) -> None:
    write_matrix(solution.u, args.output)
    say_outcome(solution, distance_from_exact(problem, solution))
    if args.plot is not None:
        save_plot(solution.plot(), args.plot)


def distance_from_exact(problem: Problem, solution: GridSolution) -> float | None:
    return None if problem.exact is None else np.abs(solution.u - problem.exact).max(initial=0)


def say_outcome(solution: GridSolution, distance: float | None) -> None:
    say(str(solution))
    if distance is not None:
        say(f"largest difference from the exact solution: {distance:.3g}")


def save_plot(figure: Any, path: Path) -> None:
    with replacing(path) as stream:
        figure.savefig(stream, format=plot_format(path))


def exit_status(solution: GridSolution) -> int:
    return NOT_CONVERGED if solution.stop in (Stop.LIMIT, Stop.STALLED) else 0


def check_plot(path: Path, output: str | None) -> None:
    if plot_format(path) not in PLOT_FORMATS:
        raise ValueError(f"{path}: a plot's name must end in one of .{', .'.join(PLOT_FORMATS)}")
    if output is not None and path.resolve() == Path(output).resolve():
        raise ValueError(f"{path}: the plot would overwrite the output")
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs Matplotlib: pip install matplotlib")
    check_writable(path)


def plot_format(path: Path) -> str:
    return path.suffix[1:].lower()


def _files_by_operand(args: argparse.Namespace) -> dict[str, Any]:
    """Any but the first may be None, and the last two numbers."""
    return {"u": args.grid, "f": args.source, "fixed": args.fixed, "k": args.k, "loss": args.loss}


def _number_or_file(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _spacing(text: str) -> float | tuple[float, float]:
    try:
        down, across = check_spacing(
            [float(part) for part in text.split(",")] if "," in text else float(text)
        )
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a spacing above 0, such as 0.1 or 0.1,0.2"
        ) from None
    return down if down == across else (down, across)


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d+)\s*(?:[xX×,]\s*(\d+)\s*)?", text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 256 or 128x512")
    return int(found[1]), int(found[2] or found[1])
