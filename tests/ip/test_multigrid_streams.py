"""The Jacobi engine's multigrid job at its ports, with three inputs that each keep their own pace."""

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSource

from pynq_mmul.devices.poisson.numpy_levels import full_weighting, laplacian, weigh
from pynq_mmul.hardware import registers
from pynq_mmul.hardware.jobs.jacobi import MULTIGRID, Start
from pynq_mmul.hardware.registers import Error
from tests.ip.bench import CONFIG, PACES, Bench, pauses, run_on_ip

rng = np.random.default_rng(2027)
STAGES, WIDTH = min(CONFIG.engines.jacobi_stages, 8), CONFIG.engines.jacobi_width
timed_test = cocotb.test(timeout_time=2, timeout_unit="ms")


def test_multigrid_streams(tmp_path):
    run_on_ip(__name__, tmp_path)


def multigrid_job(
    rows, columns, sweeps=1, coarse=0, restricts=0, start=0, black_first=0, adds=0, halos=(0,) * 4
):
    """The argument words, the three input packets, and the right output and results."""
    pitch = -(-columns // 8) * 8
    u, g, side = rng.standard_normal((3, rows, pitch), np.float32)
    g[rng.random(g.shape) < 0.05] = np.nan
    factors = rng.integers(0x3800, 0x3E80, (rows, pitch, 2) if coarse else 2, np.uint16)
    share, weight = np.moveaxis((factors.astype(np.uint32) << 16).view(np.float32), -1, 0)
    y, x = np.indices(u.shape)
    free = (y > 0) & (y < rows - 1) & (x > 0) & (x < columns - 1) & ~np.isnan(g)
    r = np.where(free, g if coarse else np.pad(laplacian(u), 1) + g, 0)
    e = side * (start == Start.EARLIER)
    if start == Start.COARSER:
        side = side[: (rows + 1) // 2, : pitch // 2]
        pairs = np.pad(side[:-1] + side[1:], ((0, 1 - rows % 2), (0, 1)))
        e[::2, ::2], e[1::2, 1::2] = side, (pairs[:, :-1] + pairs[:, 1:]) / 4
    e *= free
    for done in range(sweeps):
        north, south, west, east = (np.roll(e, step, axis) for axis in (0, 1) for step in (1, -1))
        updated = weigh((north + west) + (south + east) + r, weight)
        e = np.where(free & ((x + y + done + black_first) % 2 == 1), updated, e)

    top, bottom, left, right = halos
    kept = np.s_[top : rows - bottom, left : pitch - right]
    out = (u + e if adds and not coarse else e)[kept]
    results = [np.abs(e[kept]).max(), np.abs(out).max()]
    if restricts:
        out = full_weighting(np.pad(weigh(r, share), ((0, 0), (2, 0))))[:, left // 2 : (pitch - right) // 2]
        results = [0, 0]
    flags = {
        "coarse": coarse,
        "restricts": restricts,
        "start": start,
        "black_first": black_first,
        "adds": adds,
    }
    flags |= dict(zip(("halo_top", "halo_bottom", "halo_left", "halo_right"), halos, strict=True))
    factor = 0 if coarse else factors[1 - restricts]
    words = MULTIGRID.pack(rows=rows, columns=columns, sweeps=sweeps, factor=factor, **flags)
    packets = (factors if coarse else u).tobytes(), g.tobytes(), side.tobytes() if start else b""
    return words, packets, out, results


class Streams:
    def __init__(self, bench, idle_share=0.0):
        dut, self.bench = bench.dut, bench
        buses = [AxiStreamBus.from_prefix(dut, f"{name}_stream") for name in ("weight", "side")]
        self.sources = [
            bench.source,
            *(AxiStreamSource(bus, dut.ap_clk, dut.ap_rst_n, False) for bus in buses),
        ]
        for source in self.sources[1:]:
            source.set_pause_generator(pauses(idle_share))

    async def start(self, words, packets, job=MULTIGRID):
        for source, packet in zip(self.sources, packets, strict=True):
            if packet:
                await source.send(packet)
        await self.bench.start_job(job.opcode, words)

    async def check(self, *job, **options):
        words, packets, expected, results = multigrid_job(*job, **options)
        await self.start(words, packets)
        error, reply = await self.bench.finish_job()
        assert error == Error.NONE and all(source.idle() for source in self.sources)
        np.testing.assert_array_equal(np.frombuffer(reply, np.float32), expected.ravel(), str((job, options)))
        found = [await self.bench.control.read_dword(offset) for offset in registers.RESULTS]
        assert np.array(found, np.uint32).view(np.float32).tolist() == results


@timed_test
@cocotb.parametrize(pace=PACES)
async def random_jobs(dut, pace):
    streams = Streams(await Bench.start(dut, pace), pace[0])
    for coarse, start in (0, Start.COARSER), (1, Start.EARLIER), (rng.integers(2), Start.ZERO):
        rows, columns, sweeps = rng.integers([4, 17, 1], [9, 32, STAGES], endpoint=True)
        halos = *rng.integers(2, size=2), *(8 * rng.integers(2, size=2))
        black_first, adds = rng.integers(2) * (start != Start.COARSER), rng.integers(2)
        await streams.check(rows, columns, sweeps, coarse, 0, start, black_first, adds, halos)
        if start:
            await streams.check(rows, columns, coarse=coarse, restricts=1, halos=(0, 0, *halos[2:]))


@timed_test
async def the_smallest_and_the_widest(dut):
    streams = Streams(await Bench.start(dut))
    await streams.check(3, 3, STAGES, start=Start.COARSER, adds=1)
    await streams.check(4, 4, restricts=1)
    await streams.check(STAGES + 12, WIDTH, STAGES, start=Start.COARSER, adds=1)  # u goes round its FIFO


@timed_test
async def a_reset_or_a_short_side_packet_spoils_nothing(dut):
    streams = Streams(bench := await Bench.start(dut))
    for cycles, options in (90, {"restricts": 1}), (200, {"restricts": 1}), (190, {"start": 1, "adds": 1}):
        await streams.start(*multigrid_job(20, 16, **options)[:2])
        await ClockCycles(dut.ap_clk, cycles)
        for source in streams.sources:
            source.clear()
        await bench.reset()
        await streams.check(5, 9, **options)
    words, (u, g, side), expected, _ = multigrid_job(6, 16, start=Start.COARSER)
    await streams.start(words, (u, g, side[:16]))
    error, reply = await bench.finish_job()
    assert (error, len(reply)) == (Error.SHORT_PACKET, expected.nbytes)
    await streams.check(6, 16, start=Start.COARSER)


@timed_test
async def jobs_that_do_not_fit(dut):
    bench = await Bench.start(dut)
    for change in [
        {"sweeps": 0},
        {"sweeps": STAGES + 1},
        {"start": 3},
        {"start": Start.COARSER, "black_first": 1},
        {"halo_left": 4},
        {"rows": 2},
        *({"restricts": 1} | wrong for wrong in ({"rows": 3}, {"sweeps": 2}, {"halo_top": 1}, {"adds": 1})),
    ]:
        refused = MULTIGRID.pack(**{"rows": 6, "columns": 16, "sweeps": 1} | change)
        assert await bench.run_job(MULTIGRID.opcode, refused) == (Error.BAD_ARGUMENT, b""), change
