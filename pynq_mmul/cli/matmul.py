"""`pynq-mmul matmul`: multiplies the matrices in two files."""

import argparse
import sys
from contextlib import redirect_stdout

import numpy as np

from .. import api
from ..operations.matmul import result_shape
from ..operations.operands import MAX_SHIFT, RESULT_TYPES
from ..support.arguments import require_memory
from .matrix_files import check_output, read_operands, write_matrix
from .options import (
    add_device_options,
    add_operand_options,
    add_waveform_option,
    check_matmul_arguments,
    launched_ranks,
    recording,
    say_times,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a", metavar="A", help="an MxK matrix, as CSV, .npy, .npz, .mtx, .mem or .coe; - is standard input"
    )
    parser.add_argument("b", metavar="B", help="a KxN matrix; each holds 0 to 255, or -128 to 127")
    parser.add_argument(
        "-o", "--output", metavar="RES", help="a .csv or .npy file (default: CSV on standard output)"
    )
    add_operand_options(parser)
    add_device_options(parser)
    add_waveform_option(parser)
    parser.add_argument(
        "--shift",
        type=int,
        default=8,
        metavar="S",
        help=f"divide the sums by 2**S, rounding down; 0 to {MAX_SHIFT} (default: 8)",
    )
    parser.add_argument(
        "--dtype",
        choices=[result_type.name for result_type in RESULT_TYPES],
        default="int32",
        help="the result's type; the 8-bit types saturate (default: int32)",
    )


def run(args: argparse.Namespace) -> int:
    if launched_ranks() > 1:
        from .ranks.matmul import run_ranks

        return run_ranks(args)
    check_matmul_arguments(args)
    a, b = read_operands(args.a, args.b, args.k, args.signed)
    shape = result_shape(a.shape, b.shape)
    check_output(args.output, len(shape))
    require_memory(shape, np.dtype(args.dtype).itemsize, "the result")

    # Standard output is the result's alone, whatever a device's libraries print.
    with redirect_stdout(sys.stderr), api.open(args.device, args.config) as device, recording(args, device):
        result = device.matmul(a, b, args.shift, args.dtype)
    write_matrix(result, args.output)
    say_times(device)
    return 0
