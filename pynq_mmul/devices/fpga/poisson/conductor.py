"""Conduction on the IP. A geometry's grids stay in DMA buffers, and each pass is one program that is kept.

Each array is rows of words, in a form that hardware/jobs/conduction.py gives. A job's output never overwrites
its input, whose halos the next strip still needs. So the state and the finest level's work have two arrays.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ....errors import DeviceError
from ....hardware.jobs.conduction import CONDUCTION, HALF_SWEEPS, Pass
from ....hardware.jobs.conduction import CONDUCTION_COLUMN_STEP as STEP
from ....hardware.jobs.jacobi import padded_columns
from ...poisson.conductor import HELD, TOTALS, Conductor, Scaled, Smoother, Stencil, Totals
from ..buffers import Buffers, buffer_of
from ..program import MAX_STEPS, Program
from .tiling import plan_strips

if TYPE_CHECKING:
    from ..runner import Runner

Jobs = Iterator[dict[str, Any]]  # the arguments of `Program.add`
MAX_CELLS = 1 << 26  # which keeps each buffer under 4 GiB
FILL_CYCLES = 512  # an upper bound on either form's pipeline
_WORDS = 4  # in a beat


@dataclass(frozen=True, eq=False)
class _Level:
    rows: int  # of its jobs, with the padding
    columns: int
    smoother: np.ndarray
    works: np.ndarray  # zeros beyond `rows` and `columns` make up the next level's padding
    z: np.ndarray

    def own(self, work: np.ndarray) -> np.ndarray:
        return work[: self.rows, : 2 * self.columns]


class FpgaConductor(Conductor):
    def __init__(
        self, width: int, runner: "Runner", buffers: Buffers, stencil: Stencil, smoothers: Sequence[Smoother]
    ) -> None:
        self._width, self._runner, self._shape = width, runner, stencil.loss.shape
        self._programs: dict[tuple[Any, ...], list[Program]] = {}
        self._state_turn = self._work_turn = 0  # the arrays that hold the latest values
        self._is_restarted = False  # so r is zero, whatever the work array holds

        rows, columns = _padded(self._shape, 2, STEP)
        if rows * columns > MAX_CELLS or rows > CONDUCTION.limit("rows"):
            raise DeviceError(
                f"the IP solves conduction on at most {MAX_CELLS:,} cells, with rows padded to {STEP}"
            )
        # pynq syncs a whole buffer for any part of it, so what the host touches in a solve has its own.
        self._u, self._f = (buffers.allocate((rows, columns), np.float32) for _ in range(2))
        self._numbers, self._totals = buffers.allocate(_WORDS, np.float32), buffers.allocate(1, TOTALS)
        self._uniform_f: float | None = 0.0  # the one value that `_f` holds, if it does
        self._states = buffers.allocate((2, rows, _WORDS * columns), np.float32)
        self._stencil = buffers.allocate((rows, _WORDS * columns), np.float32)
        self._stencil[:, 2::_WORDS] = HELD
        for word, values in enumerate((stencil.east, stencil.south, stencil.loss)):
            self._inner(self._stencil[:, word::_WORDS])[...] = values
        self._levels = _make_levels(buffers, smoothers)
        for array in self._u, self._f, self._totals, self._states, self._stencil, self._levels[0].z:
            buffer_of(array).flush()

    def load(self, u: Scaled, f: Scaled) -> None:
        u.round_into(self._inner(self._u))
        buffer_of(self._u).flush()
        uniform_f = None if f.values.ndim else float(f.values) * f.scale
        if uniform_f is None or uniform_f != self._uniform_f:
            self._uniform_f = None
            f.round_into(self._inner(self._f))
            buffer_of(self._f).flush()
            self._uniform_f = uniform_f
        self._state_turn = 0
        self._run(self._load)

    def restart(self, alpha: float) -> Totals:
        totals = self._run(self._restart, alpha)
        self._state_turn, self._work_turn, self._is_restarted = 1 - self._state_turn, 0, True
        return totals

    def precondition(self, alpha: float, scale: float) -> Totals:
        totals = self._run(self._v_cycle, alpha, 0.0, scale)
        self._work_turn, self._is_restarted = 1 - self._work_turn, False
        return totals

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        totals = self._run(self._search, alpha, beta, scale)
        self._state_turn = 1 - self._state_turn
        return totals

    def read(self, alpha: float) -> np.ndarray:
        self._run(self._read, alpha)
        buffer_of(self._u).invalidate()
        return self._inner(self._u)

    def _inner(self, array: np.ndarray) -> np.ndarray:
        return array[: self._shape[0], : self._shape[1]]

    def _run(
        self, jobs: Callable[[], Jobs], alpha: float = 0.0, beta: float = 0.0, scale: float = 0.0
    ) -> Totals:
        key = jobs.__name__, self._state_turn, self._work_turn, self._is_restarted
        if key not in self._programs:
            exchange = {
                "job": CONDUCTION.job(kind=Pass.EXCHANGE),
                "source": self._numbers,
                "target": self._totals,
            }
            self._programs[key] = _as_programs([exchange, *jobs(), exchange])
        self._numbers[:3] = alpha, beta, scale
        buffer_of(self._numbers).flush()
        for program in self._programs[key]:
            self._runner.run(program)
        buffer_of(self._totals).invalidate()
        return Totals(*self._totals.item())

    def _load(self) -> Jobs:
        return self._jobs(self._levels[0], Pass.LOAD, source=self._u, target=self._states[0])

    def _restart(self) -> Jobs:
        return self._take_inflow(Pass.RESTART, self._f)

    def _search(self) -> Jobs:
        return self._take_inflow(Pass.SEARCH, self._levels[0].z)

    def _read(self) -> Jobs:
        return self._jobs(self._levels[0], Pass.READ, side=self._states[self._state_turn], target=self._u)

    def _take_inflow(self, kind: Pass, source: np.ndarray) -> Jobs:
        before, after = self._states[self._state_turn], self._states[1 - self._state_turn]
        arrays = {"source": source, "side": before, "weights": self._stencil, "target": after}
        return self._jobs(self._levels[0], kind, counted=True, **arrays)

    def _v_cycle(self) -> Jobs:
        levels, finest = self._levels, self._levels[0]
        works = [finest.works[1 - self._work_turn], *(level.works[0] for level in levels[1:])]
        earlier = None if self._is_restarted else finest.own(finest.works[self._work_turn])
        inputs = [(Pass.DOWN, earlier, self._states[self._state_turn])]
        inputs += [(Pass.RESTRICT, finer[::2], finer[1::2]) for finer in works[:-1]]
        works = [level.own(work) for work, level in zip(works, levels, strict=True)]
        for level, work, (kind, source, side) in zip(levels, works, inputs, strict=True):
            yield from self._jobs(level, kind, source=source, side=side, weights=level.smoother, target=work)

        coarser = None
        for level, work in zip(levels[::-1], works[::-1], strict=True):
            rows, pairs = level.rows // 2, level.columns // 2
            twice = (
                None if coarser is None else np.broadcast_to(coarser[:rows, None, :pairs], (rows, 2, pairs))
            )
            arrays = {"source": work, "side": twice, "weights": level.smoother, "target": level.z}
            yield from self._jobs(level, Pass.UP, counted=level is finest, **arrays)
            coarser = level.z

    def _jobs(self, level: _Level, kind: Pass, counted: bool = False, **arrays: np.ndarray | None) -> Jobs:
        """One for each strip. The arrays span the level's columns, and one that is None stands for zeros."""
        fields = {
            "kind": kind,
            "end_counted": level.rows if counted else 0,
            "from_zero": any(array is None for array in arrays.values()),
        }
        for strip in plan_strips(level.columns, self._width, HALF_SWEEPS, step=STEP):
            columns, (left, right) = len(strip.held), strip.halos
            job = CONDUCTION.job(rows=level.rows, columns=columns, halo_left=left, halo_right=right, **fields)
            views = {
                role: _columns_of(array, strip.owned if role == "target" else strip.held, level.columns)
                for role, array in arrays.items()
                if array is not None
            }
            cycles = 3 * (level.rows + HALF_SWEEPS) * columns + FILL_CYCLES
            yield {"job": job, "cycles": cycles, "name": f"conduction's {kind.name.lower()} pass", **views}


def _as_programs(jobs: Sequence[dict[str, Any]]) -> list[Program]:
    """There is one, unless the grid is millions of columns wide."""
    programs = [Program() for _ in range(0, len(jobs), MAX_STEPS)]
    for index, job in enumerate(jobs):
        programs[index // MAX_STEPS].add(**job)
    return programs


def _columns_of(array: np.ndarray, wanted: range, columns: int) -> np.ndarray:
    """The words under some of a level's columns."""
    words = array.shape[-1]
    return array[..., wanted.start * words // columns : wanted.stop * words // columns]


def _padded(shape: tuple[int, ...], row_step: int, column_step: int) -> tuple[int, int]:
    return padded_columns(shape[0], row_step), padded_columns(shape[1], column_step)


def _make_levels(buffers: Buffers, smoothers: Sequence[Smoother]) -> list[_Level]:
    """They share one buffer, since a program reaches only a few."""
    shapes: list[tuple[int, ...]] = []
    for number, smoother in enumerate(smoothers):
        rows, columns = _padded(smoother.east.shape, 2, STEP)
        work_rows, work_columns = _padded(smoother.east.shape, 4, 2 * STEP)
        work_shape = 1 if number else 2, work_rows, 2 * work_columns
        shapes += [(rows, 2 * columns), work_shape, (rows, columns)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(buffers.allocate(int(ends[-1]), np.float32), ends[:-1])
    arrays = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
    levels = []
    for smoother in smoothers:
        packed, works, z = next(arrays), next(arrays), next(arrays)
        _pack(smoother, packed.reshape(len(packed), -1, _WORDS))
        levels.append(_Level(len(z), z.shape[1], packed, works, z))
    return levels


def _pack(smoother: Smoother, packed: np.ndarray) -> None:
    halves = packed.view(np.uint16)
    east, south = (faces.view(np.uint16)[:, 1::2] for faces in (smoother.east, smoother.south))
    for row, column in product((0, 1), repeat=2):
        cells, colour = np.s_[row::2, column::2], (row + column) % 2
        rows, pairs = east[cells].shape
        halves[row::2][:rows, :pairs, column] = east[cells]
        halves[row::2][:rows, :pairs, 2 + colour] = south[cells]
        packed[row::2][:rows, :pairs, 2 + colour] = smoother.reciprocal[cells]
