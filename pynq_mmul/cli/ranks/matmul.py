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
    a = b = shapes = None  # on every rank but the first
    with hosts.raising_on_all():
        if hosts.rank == 0:
            check_matmul_arguments(args)
            a, b = _open_operands(args)
            check_output(args.output, len(result_shape(a.shape, b.shape)))
            shapes = a.shape, b.shape
    shape_a, shape_b = hosts.from_first(shapes)
    own = _scatter_rows(hosts, a)
    with hosts.raising_on_all():
        own = _slab_as_8_bit(own, args.a, first_row=own_rows(hosts, shape_a[0]).start)

    with open_group(hosts, args, "matmul") as group:
        result = matmul(group, own, b, args.shift, args.dtype, None)
    if len(shape_a) == 2 and len(shape_b) <= 2:
        write_rows(hosts, result, args.output)
    elif parts := list(hosts.gather(result)):  # the rows of a stack do not follow one another in a file
        rows_axis = -1 if len(shape_b) == 1 else -2
        whole = np.concatenate(parts, axis=rows_axis)
        write_matrix(whole.reshape(result_shape(shape_a, shape_b)), args.output)
    return 0


def _scatter_rows(hosts: Hosts, a: np.ndarray | None) -> np.ndarray:
    """Each rank's share of the rows of rank 0's A, which may also be a vector or a stack of matrices."""
    if a is not None and a.ndim != 2:
        a = np.moveaxis(np.atleast_2d(a), -2, 0)
    return np.moveaxis(scatter(hosts, a), 0, -2)


def _slab_as_8_bit(slab: np.ndarray, name: str, first_row: int) -> np.ndarray:
    """Only a mapped file is unchecked so far, and it has two dimensions."""
    try:
        return as_8_bit(slab, name)
    except OperandError as error:
        row, column = error.index
        raise OperandError(name, (first_row + row, column), error.problem) from None


def _open_operands(args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """A stays in its file if it can, so that rank 0 need not hold it all."""
    a = mapped(args.a) if args.k is None and not args.signed else None
    if a is None:
        return read_operands(args.a, args.b, args.k, args.signed)
    b = read_operand(args.b)
    say_notes(b)
    return a, b.values
