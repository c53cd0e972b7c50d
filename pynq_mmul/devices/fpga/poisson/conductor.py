"""Conduction on the IP. A geometry's grids stay in DMA buffers, and each pass is one program that is kept."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ....errors import DeviceError
from ....hardware.config import Engines
from ....hardware.jobs.conduction import CONDUCTION, CONDUCTION_COLUMN_STEP, HALF_SWEEPS, Pass
from ...poisson.conductor import TOTALS, Conductor, Scaled, Smoother, Stencil, Totals
from ...poisson.spans import Span, within
from ..buffers import Buffers, buffer_of
from ..program import Program
from .conduction_memory import BEAT_WORDS, ConductionMemory, LevelArrays
from .multigrid_jobs import Programs
from .tiling import plan_strips

if TYPE_CHECKING:
    from ..runner import Runner

FILL_CYCLES = 512  # an upper bound on either form's pipeline


class ConductionPasses:
    """A `Conductor`'s passes over a whole grid or a slab. Each method returns programs to be run at once."""

    def __init__(
        self,
        engines: Engines,
        buffers: Buffers,
        stencil: Stencil,
        smoothers: Sequence[Smoother],
        spans: Sequence[Span],
    ) -> None:
        self._width = engines.jacobi_conduction_width
        if not self._width:
            raise DeviceError(
                "this configuration's Jacobi engine cannot solve conduction problems, with k, loss or two "
                "spacings; use the kv260 configuration, or the opencl device"
            )
        self.memory = ConductionMemory(buffers, stencil, smoothers, spans)
        self._finest = self.memory.levels[0]
        self._numbers, self._totals = buffers.allocate(BEAT_WORDS, np.float32), buffers.allocate(1, TOTALS)
        buffer_of(self._totals).flush()
        self._programs: dict[tuple[Any, ...], list[Program]] = {}
        self._state_turn = self._work_turn = 0  # the arrays that hold the latest values
        self._is_restarted = False  # so r is zero, whatever the work array holds

    def load(self) -> list[Program]:
        """Of the guess that `memory` has been given."""
        self._state_turn = 0
        return self._prepare(self._add_load)

    def restart(self, alpha: float) -> list[Program]:
        programs = self._prepare(self._add_restart, alpha)
        self._state_turn, self._work_turn, self._is_restarted = 1 - self._state_turn, 0, True
        return programs

    def precondition(self, alpha: float, scale: float) -> list[Program]:
        programs = self._prepare(self._add_v_cycle, alpha, 0.0, scale)
        self._work_turn, self._is_restarted = 1 - self._work_turn, False
        return programs

    def search(self, alpha: float, beta: float, scale: float) -> list[Program]:
        programs = self._prepare(self._add_search, alpha, beta, scale)
        self._state_turn = 1 - self._state_turn
        return programs

    def read(self, alpha: float) -> list[Program]:
        """Leaves the answer in `memory`."""
        return self._prepare(self._add_read, alpha)

    def totals(self) -> Totals:
        """Of the pass that ran last."""
        buffer_of(self._totals).invalidate()
        return Totals(*self._totals.item())

    def _share_work(self, programs: Programs, level: int, work: np.ndarray) -> None:
        """A slab adds the steps that bring it the other boards' rows. A whole grid needs none."""

    def _share_totals(self, programs: Programs) -> None:
        """Likewise for the other boards' totals."""

    def _prepare(
        self, add_jobs: Callable[[Programs], None], alpha: float = 0.0, beta: float = 0.0, scale: float = 0.0
    ) -> list[Program]:
        """There is one program, unless the grid is millions of columns wide."""
        key = add_jobs.__name__, self._state_turn, self._work_turn, self._is_restarted
        if key not in self._programs:
            programs = Programs()
            self._add_scalar_exchange(programs)
            add_jobs(programs)
            self._add_scalar_exchange(programs)
            self._share_totals(programs)
            self._programs[key] = programs.all
        self._numbers[:3] = alpha, beta, scale
        buffer_of(self._numbers).flush()
        return self._programs[key]

    def _add_scalar_exchange(self, programs: Programs) -> None:
        """Brings the scalars in, and takes the totals out."""
        job = CONDUCTION.job(kind=Pass.EXCHANGE)
        programs.with_room().add(job, source=self._numbers, target=self._totals)

    def _add_load(self, programs: Programs) -> None:
        self._add_jobs(programs, self._finest, Pass.LOAD, source=self.memory.u, target=self.memory.states[0])

    def _add_restart(self, programs: Programs) -> None:
        self._add_inflow(programs, Pass.RESTART, self.memory.f)

    def _add_search(self, programs: Programs) -> None:
        self._add_inflow(programs, Pass.SEARCH, self._finest.z)

    def _add_read(self, programs: Programs) -> None:
        state = self.memory.states[self._state_turn]
        self._add_jobs(programs, self._finest, Pass.READ, side=state, target=self.memory.u)

    def _add_inflow(self, programs: Programs, kind: Pass, source: np.ndarray) -> None:
        before, after = self.memory.states[self._state_turn], self.memory.states[1 - self._state_turn]
        arrays = {"source": source, "side": before, "weights": self.memory.stencil, "target": after}
        self._add_jobs(programs, self._finest, kind, counted=True, **arrays)

    def _add_v_cycle(self, programs: Programs) -> None:
        levels = self.memory.levels
        works = [self._finest.works[1 - self._work_turn], *(level.works[0] for level in levels[1:])]
        for number, (level, work) in enumerate(zip(levels, works, strict=True)):
            if number == 0:
                self._add_down(programs, work)
            else:
                self._add_restrict(programs, level, work, levels[number - 1], works[number - 1])
            self._share_work(programs, number, work)

        coarser = None
        for level, work in zip(levels[::-1], works[::-1], strict=True):
            self._add_up(programs, level, work, coarser)
            coarser = level

    def _add_down(self, programs: Programs, work: np.ndarray) -> None:
        level = self._finest
        rows = within(level.rows.held, _rows_going_down(level))
        words = np.s_[rows, : 2 * level.columns]
        self._add_jobs(
            programs,
            level,
            Pass.DOWN,
            source=None if self._is_restarted else level.works[self._work_turn][words],
            side=self.memory.states[self._state_turn][rows],
            weights=level.smoother[rows],
            target=work[words],
        )

    def _add_restrict(
        self,
        programs: Programs,
        level: LevelArrays,
        work: np.ndarray,
        finer: LevelArrays,
        finer_work: np.ndarray,
    ) -> None:
        wanted = _rows_going_down(level)
        rows = within(level.rows.held, wanted)
        above = finer_work[within(finer.rows.held, range(2 * wanted.start, 2 * wanted.stop))]
        self._add_jobs(
            programs,
            level,
            Pass.RESTRICT,
            source=above[::2],
            side=above[1::2],
            weights=level.smoother[rows],
            target=work[rows, : 2 * level.columns],
        )

    def _add_up(
        self, programs: Programs, level: LevelArrays, work: np.ndarray, coarser: LevelArrays | None
    ) -> None:
        correction = None
        if coarser:
            first, rows, pairs = level.rows.held.start // 2, len(level.z) // 2, level.columns // 2
            under = coarser.z[within(coarser.rows.held, range(first, first + rows)), :pairs]
            correction = np.broadcast_to(under[:, None], (rows, 2, pairs))  # each row twice
        self._add_jobs(
            programs,
            level,
            Pass.UP,
            counted=level is self._finest,
            source=work[:, : 2 * level.columns],
            side=correction,
            weights=level.smoother,
            target=level.z,
        )

    def _add_jobs(
        self,
        programs: Programs,
        level: LevelArrays,
        kind: Pass,
        target: np.ndarray,
        counted: bool = False,
        **inputs: np.ndarray | None,
    ) -> None:
        """One for each strip. The arrays span the level's columns, and one that is None stands for zeros."""
        counted_rows = level.rows.own if counted else slice(0, 0)
        for strip in plan_strips(level.columns, self._width, HALF_SWEEPS, step=CONDUCTION_COLUMN_STEP):
            rows, columns, (left, right) = len(target), len(strip.held), strip.halos
            job = CONDUCTION.job(
                rows=rows,
                columns=columns,
                kind=kind,
                from_zero=any(array is None for array in inputs.values()),
                halo_left=left,
                halo_right=right,
                first_counted=counted_rows.start,
                end_counted=counted_rows.stop,
            )
            views: dict[str, Any] = {
                role: _columns_of(array, strip.held, level.columns)
                for role, array in inputs.items()
                if array is not None
            }
            programs.with_room().add(
                job,
                target=_columns_of(target, strip.owned, level.columns),
                cycles=3 * (rows + HALF_SWEEPS) * columns + FILL_CYCLES,
                name=f"conduction's {kind.name.lower()} pass",
                **views,
            )


class FpgaConductor(Conductor):
    """A whole grid on one board."""

    def __init__(
        self,
        engines: Engines,
        runner: "Runner",
        buffers: Buffers,
        stencil: Stencil,
        smoothers: Sequence[Smoother],
    ) -> None:
        spans = [Span.whole(len(smoother.east)) for smoother in smoothers]
        self._runner, self._passes = runner, ConductionPasses(engines, buffers, stencil, smoothers, spans)

    def load(self, u: Scaled, f: Scaled) -> None:
        self._passes.memory.load(u, f)
        self._run(self._passes.load())

    def restart(self, alpha: float) -> Totals:
        return self._run(self._passes.restart(alpha))

    def precondition(self, alpha: float, scale: float) -> Totals:
        return self._run(self._passes.precondition(alpha, scale))

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        return self._run(self._passes.search(alpha, beta, scale))

    def read(self, alpha: float) -> np.ndarray:
        self._run(self._passes.read(alpha))
        return self._passes.memory.read_own_rows()

    def _run(self, programs: Sequence[Program]) -> Totals:
        for program in programs:
            self._runner.run(program)
        return self._passes.totals()


def _rows_going_down(level: LevelArrays) -> range:
    """Those that a pass down must work through for the level's own rows to come out right."""
    return Span.around(level.rows.owned, HALF_SWEEPS, level.rows.held.stop, alignment=2).held


def _columns_of(array: np.ndarray, wanted: range, columns: int) -> np.ndarray:
    """The words under some of a level's columns."""
    words = array.shape[-1]
    return array[..., wanted.start * words // columns : wanted.stop * words // columns]
