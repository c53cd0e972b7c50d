"""Options that several subcommands share."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..device_table import DEVICES, default_device, device_names, find_device
from ..hardware.config import DEFAULT_CONFIG
from ..operations.accelerator import Accelerator
from ..operations.operands import check_shift
from ..operations.run import duration
from ..support.progress import say
from .matrix_files import STANDARD_OUTPUT, check_output, check_writable

_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # MPICH's and Open MPI's


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="D",
        help=f"one of {', '.join(device_names())} (default here: {default_device()})",
    )
    add_config_option(parser)


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="NAME", help=f"hardware configuration (default: {DEFAULT_CONFIG})"
    )


def add_operand_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, help="the columns of A, for files that list a matrix row after row")
    parser.add_argument(
        "--signed",
        type=str.upper,
        choices=("A", "B", "AB"),
        help="read these bytes as two's complement, so that 0xFF is -1",
    )


def add_waveform_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--waveform", metavar="FILE", help=f"record the IP's ports in a VCD file ({_simulated_devices()})"
    )


def launched_ranks() -> int:
    """How many processes mpiexec has started. Asking mpi4py would need it, and would start MPI."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def check_matmul_arguments(args: argparse.Namespace) -> None:
    """Opening a device can mean a long build, so everything that can be refused is refused first."""
    check_shift(args.shift)
    check_output(args.output)
    check_waveform(args, args.a, args.b, args.output)


def check_waveform(args: argparse.Namespace, *other_files: Any) -> None:
    if args.waveform is None:
        return
    if launched_ranks() > 1:
        raise ValueError("--waveform records one board; run the command without mpiexec")
    device = find_device(args.device)
    if not device.simulated:
        raise ValueError(
            f"--waveform needs a simulated board, not {device.name}; use --device {_simulated_devices()}"
        )
    if args.waveform in STANDARD_OUTPUT:
        raise ValueError("--waveform needs the name of a file, such as run.vcd")
    for other in filter(None, other_files):
        if os.path.realpath(other) == os.path.realpath(args.waveform):
            raise ValueError(f"{args.waveform}: the waveform would overwrite a file that the command uses")
    check_writable(args.waveform)


def _simulated_devices() -> str:
    return " or ".join(name for name, device in DEVICES.items() if device.simulated)


def recording(args: argparse.Namespace, device: Any) -> AbstractContextManager[None]:
    """Records a waveform, if the command was asked for one."""
    return nullcontext() if args.waveform is None else device.waveform(args.waveform)


def say_times(device: Accelerator, whose: str = "") -> None:
    remark = " (simulated board)" if device.simulated else ""
    say(f"{whose}load time: {duration(device.load_seconds)}{remark}")
    say(f"{whose}run time on {device.last_run}")
