"""Latency and bandwidth of the collective engine on a simulated ring, beside the wire's limit and MPI."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from unittest import mock

import numpy as np

from ..distributed.ring import Ring, cluster
from ..measure.references import random_integers, require_same
from ..sim.links import LINE_RATES
from ..support.table import Table
from . import Settings, ethernet_model
from .curves import ring_config, two_panels

USUAL_BOARDS = 8
LONG_BYTES, HALO_BYTES = 256 << 10, 64 << 10

Curve = dict[int, float]  # seconds, by the bytes of a message
Curves = dict[tuple[str, int], Curve]  # by link and number of boards


def run(settings: Settings) -> Iterator[Table]:
    config = ring_config(settings, "collectives")
    boards = (2, USUAL_BOARDS) if settings.quick else (2, 4, USUAL_BOARDS, 16, 25, 32)
    sizes = (4, 256, 4 << 10) if settings.quick else (4, 64, 256, 1 << 10, 4 << 10, 32 << 10, LONG_BYTES)
    yield _beside_the_wire(config, sizes[-1] if settings.quick else LONG_BYTES)

    curves: Curves = {}
    for link in LINE_RATES:
        for count in boards:
            with cluster(count, config, link) as ring:
                curves[link, count] = {size: allreduce_seconds(ring, size) for size in sizes}
        yield _allreduce_table(config, link, ring.clock_mhz, {count: curves[link, count] for count in boards})
    yield _every_collective(config, sizes[-1] // USUAL_BOARDS)
    yield _against_mpi(config, (4, 4 << 10, 32 << 10, LONG_BYTES), curves)
    if settings.plot_folder:
        _plot(settings, curves)


def allreduce_seconds(ring: Ring, size: int) -> float:
    data = np.random.default_rng(size).integers(-(2**20), 2**20, (ring.size, size // 4), np.int32)
    require_same(ring.allreduce(data), [data.sum(0, np.int32)] * ring.size, f"the {ring.description}")
    return _seconds(ring)


def share_of_wire(ring: Ring, link: str, size: int) -> float:
    """The limit takes 2(n-1)/n of the message from each board, half each way, in frames with no overhead."""
    limit = (ring.size - 1) / ring.size * size * 8 / LINE_RATES[link]
    return limit / allreduce_seconds(ring, size)


def halo_seconds(ring: Ring, size: int) -> float:
    """Of an exchange of `size` bytes with each neighbour."""
    blocks = random_integers(np.random.default_rng(size), (ring.size, 2, size))
    expected = np.stack([np.roll(blocks[:, 1], 1, 0), np.roll(blocks[:, 0], -1, 0)], 1)
    require_same(ring.neighbor_alltoall(blocks), expected, f"the {ring.description}")
    return _seconds(ring)


def halo_share_of_wire(ring: Ring, link: str, size: int) -> float:
    return size * 8 / LINE_RATES[link] / halo_seconds(ring, size)


def hop_cycles(ring: Ring) -> int:
    """In a reduce, the longest time from a frame's last word coming in to the sum's frame being offered."""
    ring.reduce(np.ones((ring.size, 1), np.int32), root=ring.size - 1)
    passing = ring.simulation.boards[ring.size - ring.size // 2 : ring.size - 1]  # inside the longer arm
    return max(board.counts(1).payload_offered - board.counts(0).payload_arrived for board in passing)


def register_accesses(ring: Ring, size: int) -> int:
    """The most that any host makes in an allreduce, if its job is over when it first looks."""
    ring.barrier()
    with ExitStack() as stack:
        spies = [
            [
                stack.enter_context(mock.patch.object(board.fabric, name, wraps=getattr(board.fabric, name)))
                for name in ("read", "write")
            ]
            for board in ring.simulation.boards
        ]
        allreduce_seconds(ring, size)
    return max(reads.call_count + writes.call_count for reads, writes in spies)


def _beside_the_wire(config: str, long_bytes: int) -> Table:
    with cluster(USUAL_BOARDS, config) as ring:
        table = Table(f"Collectives: {ring.description}", ["measure", "result"])
        table.add("engine delay a hop, int32 reduce", f"{hop_cycles(ring)} cycles")
        table.add("one-word allreduce", f"{allreduce_seconds(ring, 4) * 1e6:.2f} us")
        for size in (long_bytes, 4 * long_bytes):
            share = share_of_wire(ring, "1g", size)
            table.add(f"allreduce of {size >> 10} KiB, share of the wire limit", f"{share:.1%}")
        halo_bytes = min(HALO_BYTES, long_bytes)
        share = halo_share_of_wire(ring, "1g", halo_bytes)
        table.add(f"halo exchange of {halo_bytes >> 10} KiB each way, share of the wire", f"{share:.1%}")
        table.add(f"{long_bytes >> 10} KiB with 1% of frames lost or damaged", _under_noise(ring, long_bytes))

    with cluster(2, config) as few, cluster(25, config) as many:
        accesses = f"{register_accesses(few, 4)} and {register_accesses(many, 4)}"
    table.add("register accesses a host, 2 and 25 boards", accesses)
    table.note = "A real host that is early also polls one register until its job is done."
    return table


def _under_noise(ring: Ring, size: int) -> str:
    """How an allreduce fares on noisy links. The ring's links stay noisy."""
    ring.simulation.set_noise(dropped=0.005, corrupted=0.005)
    share = share_of_wire(ring, "1g", size)  # raises if the result is wrong
    counts = [board.counts(port) for board in ring.simulation.boards for port in (0, 1)]
    bad_frames = sum(count.dropped + count.corrupted for count in counts)
    return f"exact after {bad_frames} bad frames, at {share:.1%}"


def _allreduce_table(config: str, link: str, clock_mhz: float, curves: dict[int, Curve]) -> Table:
    """`curves` has one for each number of boards, all at the same sizes."""
    table = Table(
        f"Allreduce of int32 on simulated {config} boards, {link[:-1]} Gb/s: microseconds (MB/s)",
        ["bytes", *(f"{boards} boards" for boards in curves)],
        note=f"Cycles at {clock_mhz:g} MHz, from the jobs' start until the last board is done.",
    )
    for size in next(iter(curves.values())):
        table.add(f"{size:,}", *(_time_and_rate(size, seconds[size]) for seconds in curves.values()))
    return table


def _every_collective(config: str, long_block: int) -> Table:
    with cluster(USUAL_BOARDS, config) as ring:
        calls: dict[str, Callable[[np.ndarray], object]] = {
            "barrier": lambda x: ring.barrier(),
            "send to the next rank": lambda x: ring.send(x[0, 0], 0, 1),
            "bcast": lambda x: ring.bcast(x[0, 0]),
            "reduce": lambda x: ring.reduce(x[0]),
            "allreduce": lambda x: ring.allreduce(x[0]),
            "scan": lambda x: ring.scan(x[0]),
            "exscan": lambda x: ring.exscan(x[0]),
            "gather": lambda x: ring.gather(x[0]),
            "scatter": lambda x: ring.scatter(x[0]),
            "allgather": lambda x: ring.allgather(x[0]),
            "reduce_scatter": ring.reduce_scatter,
            "alltoall": ring.alltoall,
            "neighbor_alltoall": lambda x: ring.neighbor_alltoall(x[:, :2]),
        }
        columns = ["collective", "4-byte blocks", f"{long_block:,}-byte blocks"]
        table = Table(f"Every collective in microseconds: {ring.description}", columns)
        for name, call in calls.items():
            times = []
            for size in (4, long_block):
                call(np.ones((ring.size, ring.size, size // 4), np.int32))
                times.append(f"{_seconds(ring) * 1e6:,.1f}")
            table.add(name, *times)
    return table


def _against_mpi(config: str, sizes: tuple[int, ...], curves: Curves) -> Table:
    sizes = tuple(size for size in sizes if size in curves["1g", 2])
    table = Table(
        "Projected with the hosts' time, at 1 Gb/s: microseconds offloaded / in MPI over Ethernet",
        ["call", *(f"{size:,} bytes" for size in sizes)],
        note=ethernet_model.ASSUMPTIONS,
    )

    def both(fabric: float, given_bytes: int, mpi: float) -> str:
        return f"{ethernet_model.offloaded_seconds(fabric, given_bytes) * 1e6:,.0f} / {mpi * 1e6:,.0f}"

    for boards in (2, USUAL_BOARDS, 25):
        if seconds := curves.get(("1g", boards)):
            cells = (both(seconds[n], n, ethernet_model.mpi_allreduce_seconds(boards, n)) for n in sizes)
            table.add(f"allreduce on {boards} boards", *cells)
    with cluster(3, config) as ring:
        cells = (both(halo_seconds(ring, n), 2 * n, ethernet_model.mpi_halo_seconds(n)) for n in sizes)
        table.add("halo exchange, bytes each way", *cells)
    return table


def _seconds(ring: Ring) -> float:
    assert ring.last_run and ring.last_run.projected_seconds
    return ring.last_run.projected_seconds


def _time_and_rate(size: int, seconds: float) -> str:
    megabytes_a_second = size / seconds / 1e6
    decimals = 0 if megabytes_a_second > 10 else 1
    return f"{seconds * 1e6:,.1f} ({megabytes_a_second:,.{decimals}f})"


def _plot(settings: Settings, curves: Curves) -> None:
    with two_panels(settings, "collectives", "Allreduce of int32 on simulated rings") as (latency, bandwidth):
        for index, ((link, boards), seconds) in enumerate(curves.items()):
            sizes, times = np.array(list(seconds)), np.array(list(seconds.values()))
            style = {
                "label": f"{boards} boards, {link[:-1]} Gb/s",
                "color": f"C{index % (len(curves) // len(LINE_RATES))}",
                "linestyle": "-" if link == "1g" else "--",
            }
            latency.loglog(sizes, times * 1e6, **style)
            bandwidth.loglog(sizes, sizes / times / 1e6, **style)
        latency.set(xlabel="bytes", ylabel="microseconds")
        bandwidth.set(xlabel="bytes", ylabel="MB/s")
