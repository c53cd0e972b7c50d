"""The Jacobi engine's conduction job at its ports, with three inputs that each keep their own pace."""

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles

from pynq_mmul.devices.poisson.conductor import TOTALS
from pynq_mmul.hardware.jobs.conduction import CONDUCTION, Pass
from pynq_mmul.hardware.registers import Error
from tests.ip.bench import CONFIG, PACES, Bench, run_on_ip
from tests.ip.test_multigrid_streams import Streams

rng = np.random.default_rng(2027)
WIDTH = CONFIG.engines.jacobi_conduction_width
ALPHA, BETA, SCALE = np.float32([0.83, -0.31, 2.0**45])
timed_test = cocotb.test(timeout_time=4, timeout_unit="ms")


def test_conduction_streams(tmp_path):
    run_on_ip(__name__, tmp_path)


def flushed(values):
    return np.where(np.abs(values) < 2.0**-56, np.float32(0), values)


def values(*shape):
    """Some are zero, and some so small that their products are flushed."""
    sizes = rng.choice(np.float32([1, 1, 1, 0, 2**-55, 2**9]), shape)
    return flushed(rng.standard_normal(shape, np.float32) * sizes)


def moved(grid, down, across):
    """Each cell's neighbour, or zero beyond the edge."""
    return np.pad(grid, 1)[1 + down :, 1 + across :][: grid.shape[0], : grid.shape[1]]


def state_pass(kind, shape):
    """The packets on in, side and weight, the output by cell, and the values and terms that are counted."""
    given, state = values(*shape) * np.float32(0.7), values(*shape, 4)
    stencil = rng.random((*shape, 4), np.float32)
    stencil[..., 2][rng.random(shape) < 0.2] = -1
    p, _, x, u = np.moveaxis(state, -1, 0)
    east, south, loss, _ = np.moveaxis(stencil, -1, 0)
    x, zeros = x + flushed(ALPHA * p), np.zeros_like(given)
    if kind == Pass.READ:
        return (None, state, None), u + x, u + x, zeros
    if kind == Pass.LOAD:
        return (given, None, None), np.dstack([zeros, zeros, zeros, flushed(given)]), given, zeros

    v = flushed(given) + flushed(BETA * p) if kind == Pass.SEARCH else u + x
    across, down = east * (moved(v, 0, 1) - v), south * (moved(v, 1, 0) - v)
    q = ((across - moved(across, 0, -1)) + (down - moved(down, -1, 0))) - loss * v
    if kind == Pass.SEARCH:
        q *= loss >= 0
        return (given, state, stencil), np.dstack([v, q, x, u]), v, v * q
    q = (q + flushed(given)) * (loss >= 0)
    return (given, state, stencil), np.dstack([p, q, zeros, v]), v, q


def smoothing_pass(kind, shape, from_zero):
    rows, columns = shape
    red = np.indices(shape).sum(axis=0) % 2 == 0
    face_bits = rng.integers(0x3C00, 0x4000, (2, *shape)) * (rng.random((2, *shape)) < 0.9)
    east, south = (face_bits.astype(np.uint32) << 16).view(np.float32)
    reciprocal = rng.random(shape, np.float32)

    def by_pair(*grids_and_cells):
        return np.dstack([grid[cells].reshape(rows, -1) for grid, cells in grids_and_cells])

    def pull(e):
        across = moved(east * e, 0, -1) + east * moved(e, 0, 1)
        return across + (moved(south * e, -1, 0) + south * moved(e, 1, 0))

    def relaxed(e, cells):
        return np.where(cells, flushed((pull(e) + r) * reciprocal), e)

    even = np.indices(shape)[1] % 2 == 0
    faces = by_pair((face_bits[0], even), (face_bits[0], ~even), (face_bits[1], red), (face_bits[1], ~red))
    smoother = np.dstack(
        [faces.astype(np.uint16).view(np.float32), by_pair((reciprocal, red), (reciprocal, ~red))]
    )
    r, e, ignored = values(3, *shape)
    work = by_pair((r, red), (r, ~red), (e, red), (ignored, red))
    if kind == Pass.UP:
        coarse = values(rows, columns // 2)
        e = e if from_zero else e + coarse.repeat(2, axis=1)
        for cells in ~red, red, ~red, red:
            e = relaxed(e, cells)
        return (work, None if from_zero else coarse, smoother), e, e, e * r

    upper, beside = values(2, *shape, 4)
    if kind == Pass.RESTRICT:
        source, r = upper, upper[..., 3] + beside[..., 3]
    else:
        source, r = None if from_zero else work, r * (not from_zero) + flushed(ALPHA * beside[..., 1])
    e = relaxed(relaxed(relaxed(np.zeros_like(r), red), ~red), red)
    out = by_pair((r, red), (r, ~red), (e, red), (pull(relaxed(e, ~red) - e), red))
    return (source, beside, smoother), out.reshape(*shape, 2), 0 * r, 0 * r


class Passes(Streams):
    async def begin(self, packets, **fields):
        in_weight_side = [b"" if packets[i] is None else packets[i].tobytes() for i in (0, 2, 1)]
        await self.start(CONDUCTION.pack(**fields), in_weight_side, CONDUCTION)

    async def output(self, packets, **fields):
        await self.begin(packets, **fields)
        error, reply = await self.bench.finish_job()
        assert error == Error.NONE and all(source.idle() for source in self.sources)
        return reply

    async def exchange(self):
        reply = await self.output((np.float32([ALPHA, BETA, SCALE, 0]), None, None), kind=Pass.EXCHANGE)
        return np.frombuffer(reply, TOTALS).item()

    async def check_pass(self, kind, rows, columns, left=0, right=0, from_zero=False, counted=slice(None)):
        """Returns the values and the terms that it should have counted, which are those of some rows."""
        first, end, _ = counted.indices(rows)
        shape, kept = (rows, columns), np.s_[:, left : columns - right]
        packets, output, *grids = (
            smoothing_pass(kind, shape, from_zero) if kind >= Pass.DOWN else state_pass(kind, shape)
        )
        sizes = {"rows": rows, "columns": columns, "halo_left": left, "halo_right": right}
        sizes |= {"first_counted": first, "end_counted": end}
        reply = await self.output(packets, kind=kind, from_zero=from_zero, **sizes)
        expected = output[kept].ravel()
        np.testing.assert_array_equal(np.frombuffer(reply, np.float32), expected, f"{kind.name} {sizes}")
        return [grid[kept][counted].ravel() for grid in grids]

    async def check_totals(self, *passes):
        counted, terms = map(np.concatenate, zip(*passes, strict=True))
        units = [int(unit) for unit in terms * SCALE if abs(unit) < 2**62]
        dot = (sum(units) + 2**63) % 2**64 - 2**63
        assert await self.exchange() == (dot, np.abs(terms).max(), np.abs(counted).max())


@timed_test
@cocotb.parametrize(pace=PACES)
async def every_pass(dut, pace):
    passes = Passes(await Bench.start(dut, pace), pace[0])
    await passes.exchange()
    for kind in list(Pass)[1:]:
        sizes = rng.integers(1, 7), rng.choice([24, 32]), *(8 * rng.integers(2, size=2))
        first = await passes.check_pass(kind, *map(int, sizes))
        second = await passes.check_pass(kind, 5, 8, from_zero=True, counted=slice(1, 3))
        await passes.check_totals(first, second)


@timed_test
async def the_widest_rows_behind_a_slow_reader(dut):
    """The output's FIFO fills while the pipeline is full."""
    passes = Passes(await Bench.start(dut, (0, 0.85)))
    await passes.exchange()
    for kind in Pass.SEARCH, Pass.DOWN:
        await passes.check_pass(kind, max(1600 // WIDTH, 6), WIDTH)


@timed_test
async def a_reset_spoils_nothing_and_multigrid_gets_its_adders_back(dut):
    passes = Passes(bench := await Bench.start(dut))
    for kind, packets in (
        (Pass.UP, smoothing_pass(Pass.UP, (20, 16), False)[0]),
        (Pass.SEARCH, state_pass(Pass.SEARCH, (20, 16))[0]),
    ):
        await passes.begin(packets, kind=kind, rows=20, columns=16, end_counted=20)
        await ClockCycles(dut.ap_clk, 281)
        for source in passes.sources:
            source.clear()
        await bench.reset()
        await passes.exchange()
        await passes.check(5, 9, restricts=1)
        await passes.check_totals(await passes.check_pass(kind, 4, 16))
        await passes.check(5, 9, adds=1)


@timed_test
async def jobs_that_do_not_fit(dut):
    bench = await Bench.start(dut)
    for change in [
        {"rows": 0},
        {"columns": 0},
        {"columns": 12},
        {"columns": WIDTH + 8},
        {"halo_left": 4},
        {"halo_left": 8, "halo_right": 8},
        {"rows": 1 << 23, "columns": 32},
    ]:
        refused = CONDUCTION.pack(**{"kind": Pass.SEARCH, "rows": 6, "columns": 16} | change)
        assert await bench.run_job(CONDUCTION.opcode, refused) == (Error.BAD_ARGUMENT, b""), change
