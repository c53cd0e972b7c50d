"""`pynq-mmul jacobi`: solves a Poisson problem from files, or a built-in one."""

import argparse

from .. import api
from . import poisson
from .options import add_device_options, add_waveform_option, launched_ranks, recording, say_times


def add_arguments(parser: argparse.ArgumentParser) -> None:
    poisson.add_arguments(parser)
    add_device_options(parser)
    add_waveform_option(parser)


def run(args: argparse.Namespace) -> int:
    if launched_ranks() > 1:
        from .ranks.jacobi import run_ranks

        return run_ranks(args)
    poisson.check_arguments(args)
    problem = poisson.set_up(args)
    with api.open(args.device, args.config) as device, recording(args, device):
        solution = device.jacobi(*poisson.arguments_of_jacobi(args, problem), k=problem.k, loss=problem.loss)
    poisson.write_out(args, problem, solution)
    say_times(device)
    return poisson.exit_status(solution)
