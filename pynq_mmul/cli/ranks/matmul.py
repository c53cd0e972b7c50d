"""`pynq-mmul matmul` under mpiexec."""

import argparse

import numpy as np

from ...distributed.hosts import Hosts
from ...distributed.matmul import matmul
from ...operations.matmul import result_shape
from ...operations.operands import as_8_bit
from ...support.arguments import OperandError
from ..matrix_files import check_output, read_operand, read_operands, say_notes, write_matrix
from ..options import check_matmul_arguments
from .command import mapped, open_group, own_rows, run_on_ranks, scatter, write_rows


def run_ranks(args: argparse.Namespace) -> int:
    return run_on_ranks(_multiply, args)


def _multiply(hosts: Hosts, args: argparse.Namespace) -> int:
    b = rows_first = shapes = None
    with hosts.raising_on_all():
        if hosts.rank == 0:
            check_matmul_arguments(args)
            a, b = _open_operands(args)
            check_output(args.output, len(result_shape(a.shape, b.shape)))
            shapes = a.shape, b.shape
            rows_first = a if a.ndim == 2 else np.moveaxis(np.atleast_2d(a), -2, 0)
    shape_a, shape_b = hosts.allgather(shapes)[0]
    own = np.moveaxis(scatter(hosts, rows_first), 0, -2)
    with hosts.raising_on_all():
        try:
            own = as_8_bit(own, args.a)
        except OperandError as error:  # only a mapped file is unchecked so far, and it has two dimensions
            row, column = error.index
            raise OperandError(
                args.a, (own_rows(hosts, shape_a[0]).start + row, column), error.problem
            ) from None

    with open_group(hosts, args, "matmul") as group:
        result = matmul(group, own, b, args.shift, args.dtype, None)
    if len(shape_a) == 2 and len(shape_b) <= 2:
        write_rows(hosts, result, args.output)
    elif parts := list(hosts.gather(result)):  # the rows of a stack do not follow one another in a file
        whole = np.concatenate(parts, axis=-min(len(shape_b), 2))
        write_matrix(whole.reshape(result_shape(shape_a, shape_b)), args.output)
    return 0


def _open_operands(args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    if args.k is not None or args.signed or (a := mapped(args.a)) is None:
        return read_operands(args.a, args.b, args.k, args.signed)
    b = read_operand(args.b)
    say_notes(b)
    return a, b.values
