"""Chooses a subcommand, and turns failures into one line and an exit status."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from ..errors import DISK_FAULTS, DeviceError, describe
from ..support.progress import say

# Each is a module here with `add_arguments(parser)` and `run(args) -> int`. Only the chosen one is imported.
COMMANDS = {
    "matmul": "multiply two 8-bit matrices: RES = A*B/256",
    "quantize": "make an 8-bit ONNX model of a float one, from some photographs",
    "run": "run a quantised ONNX model on photographs or arrays",
    "jacobi": "solve a Poisson problem by Jacobi sweeps",
    "compare": "run one job on every device, and compare the times",
    "bench": "measure the library beside its peers",
    "devices": "list the devices, and how to get those that cannot run",
    "selftest": "check every engine of a device against NumPy",
    "build": "build a bitstream with Vitis HLS and Vivado",
}
BAD_INPUT, DEVICE_FAILED, INTERRUPTED, PIPE_CLOSED = 2, 1, 130, 141


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pynq-mmul", description="8-bit matrix multiply and Jacobi solvers on AMD Kria boards."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            command = import_module(f".{name}", __package__)
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
            if "--" not in words:  # which argparse loses when it lets options stand between files
                return subparser.parse_intermixed_args(words[1:])
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller; print would then put notes among the result
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        args = parse_arguments(list(sys.argv[1:] if argv is None else argv))
        status = args.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        return PIPE_CLOSED
    except (OSError, ValueError, TypeError, DeviceError, MemoryError) as error:
        say(f"error: {describe(error)}")
        return exit_status(error)
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED


def program() -> int:
    """`main`, for a process that is ours alone."""
    for name in ("SIGTERM", "SIGHUP"):  # an exception, unlike the default, removes half-written files
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows may lack a report's ×
    status = main()
    with suppress(OSError):
        sys.stdout.close()  # or Python would try a failed write again, and change the status
    return status


def exit_status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, OSError):
        return DEVICE_FAILED if error.errno in DISK_FAULTS else BAD_INPUT
    return BAD_INPUT if isinstance(error, ValueError | TypeError) else DEVICE_FAILED
