"""Waits for other processes, without keeping the processor from them."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

from ..devices.network import Node
from ..devices.network.faults import name_ranks
from ..errors import DeviceError
from ..hardware.registers import POLL_CYCLES
from ..support.progress import say
from .hosts import Hosts

SPIN_SECONDS = 0.002  # a wait only yields for so long, and then sleeps
SLEEP_SHARE, MAX_SLEEP_SECONDS = 1 / 16, 0.002
FIRST_NOTICE_SECONDS = 30.0
CHECK_SECONDS = 0.25  # between two looks at what a slow job waits for
MAX_SLOWDOWN = 4  # how many times its expected cycles a job gets before the host sleeps between polls


def poll(condition: Callable[[], Any], seconds: float = math.inf) -> bool:
    """Waits for `condition`, and returns whether it came in time."""
    started = time.monotonic()
    while not condition():
        waited = time.monotonic() - started
        if waited >= seconds:
            return False
        if waited < SPIN_SECONDS and hasattr(os, "sched_yield"):
            os.sched_yield()
        else:
            time.sleep(min(waited * SLEEP_SHARE, MAX_SLEEP_SECONDS))
    return True


def wait_for_program(node: Node, hosts: Hosts, task: str) -> None:
    """Waits for the program that `node` has started, and says for whom if that takes long."""
    node.backend.platform.waiting.time(_wait_for_program, node, hosts, task)


def _wait_for_program(node: Node, hosts: Hosts, task: str) -> None:
    runner = node.backend.runner

    def is_over() -> bool:
        hosts.make_progress()  # a neighbour may need a pending message before it can come
        return not runner.is_busy()

    while True:
        steps_done = runner.steps_done()
        # Counted in polls, since a simulated board's clock runs only while it is polled.
        if any(is_over() for _ in range(1 + MAX_SLOWDOWN * node.step_cycles // POLL_CYCLES)):
            return
        _wait_for_slow_step(node, lambda steps=steps_done: is_over() or runner.steps_done() != steps, task)


def _wait_for_slow_step(node: Node, has_ended: Callable[..., bool], task: str) -> None:
    started = time.monotonic()
    next_notice = FIRST_NOTICE_SECONDS
    stuck_checks = 0  # in a row, at which the board waited for no other
    while not poll(has_ended, CHECK_SECONDS):
        late = node.waiting_for()
        waited = time.monotonic() - started
        stuck_checks = 0 if late else stuck_checks + 1
        if stuck_checks * CHECK_SECONDS > node.backend.runner.timeout:
            raise DeviceError("its board has stopped in a job, although it waits for no other")
        if late and waited > next_notice:
            next_notice *= 2
            say(
                f"rank {node.rank} has waited {waited:.0f} s in {task} for {name_ranks(late)}. "
                "A rank may be busy; or it has failed, in which case "
                "python -m mpi4py would end the job; or it makes this call through the original "
                "communicator, from compiled code or in another thread"
            )
