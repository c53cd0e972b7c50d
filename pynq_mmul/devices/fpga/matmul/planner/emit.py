"""The last pass: writes the steps into programs, with the weights of later steps loading beside them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .....graph.layers import Convolution, MaxPool, Multiply, Product
from .....graph.tensor import Tensor
from .....hardware.config import Engines
from .....hardware.jobs.matmul import LAYER, TILE
from ...program import MAX_STEPS, Program
from .. import jobs
from ..geometry import Reach, SpreadRow, window_fields
from ..jobs import Fields, ceil_div
from ..locations import Location
from .parts import Part
from .prefetch import load_budgets
from .ring import Load, LoadQueue, RingLayout
from .steps import Step
from .tile import Tiling
from .transfers import bytes_of


class RingPlace(NamedTuple):
    """What a run finds in the chip's ring of weights."""

    span_start: int  # the first tile of the run's span
    b_start: int | None = None  # that of a product's B, if it stays on the chip
    is_loaded: bool = False  # what stays there, be it that B or the tape, is there already


@dataclass
class Emitter:
    """A tiling with all that it needs to become programs, but for its place in the ring."""

    engines: Engines
    tiling: Tiling
    layout: RingLayout
    locations: Mapping[Tensor, Location]  # of each base tensor
    tape: np.ndarray

    def emit(self, place: RingPlace) -> list[Program]:
        """One program, unless there are more steps than a program holds."""
        programs = [Program()]

        def last_program() -> Program:
            if len(programs[-1]) == MAX_STEPS:
                programs.append(Program())
            return programs[-1]

        if place.b_start is not None and not place.is_loaded:
            add_load(self.engines, last_program(), self._whole_b(), place.b_start)
        queue = LoadQueue(self.engines, self.layout, self.layout.tape_stays and place.is_loaded)
        steps = self.tiling.steps
        budgets = load_budgets(self.engines, steps, self.layout)
        timed = set(self.tiling.ends) - {len(steps)}
        for index, step in enumerate(steps):
            while needed := queue.take_needed(step.part):
                add_load(
                    self.engines, last_program(), self._weights(needed), self._tile_at(place, needed.position)
                )
            upcoming = steps[min(index + 1, len(steps) - 1)].part
            early = queue.take_early(index, step.part, upcoming, budgets[index])
            self._add_step(last_program(), place, step, early, index + 1 in timed)
        return programs

    def _add_step(
        self, program: Program, place: RingPlace, step: Step, load: Load | None, timed: bool
    ) -> None:
        part, (source, side, target) = step.part, step.streams
        fields = window_fields(self.engines, step.geometry, step.pace.block_pixels)
        fields |= jobs.epilogue_fields(part.epilogue)
        fields |= self._weight_fields(place, part)
        fields |= _operand_fields(step)
        fields |= _pool_fields(step)
        fields["epilogue_base"] = self._tile_at(place, self.layout.positions[part].start)
        cycles, weights = jobs.STEP_CYCLES + step.pace.cycles, None
        if load:
            weights = self._weights(load)
            fields |= jobs.load_fields(weights, self._tile_at(place, load.position))
            cycles += jobs.load_words(self.engines, weights)
        program.add(
            LAYER.job(**fields),
            source=self._array(source),
            side=None if side is None else self._array(side),
            weights=weights,
            target=self._array(target),
            cycles=cycles,
            work=step.macs,
            timed=timed,
            name=target.name,
        )

    def _weight_fields(self, place: RingPlace, part: Part) -> Fields:
        """Where the part's tiles are, and how the engine steps through them."""
        if isinstance(part.layer, Product):
            return self._matrix_fields(place, part, part.layer)
        first = self._tile_at(
            place, self.layout.positions[part].start + part.epilogue_tile_count(self.engines)
        )
        return {"b_base": first} | _constant_weight_fields(self.engines, part)

    def _matrix_fields(self, place: RingPlace, part: Part, layer: Product) -> Fields:
        """A matrix lies on the chip in rows of tiles, as it came from memory."""
        if place.b_start is None:  # the chip holds only the part's piece of B
            k, n, row, column = len(part.terms.channels), len(part.columns), 0, 0
            position = self.layout.positions[part].start + part.constant_tile_count(self.engines)
            start = self._tile_at(place, position)
        else:
            k, n, row, column = layer.channels, layer.columns, part.terms.channels.start, part.columns.start
            start = place.b_start
        k_step, n_step = (1, ceil_div(k, TILE)) if layer.transposed else (ceil_div(n, TILE), 1)
        first = (start + (row * k_step + column * n_step) // TILE) % self.engines.matmul_b_tiles
        return {
            "b_signed": self.tiling.matrices[part].dtype.kind == "i",
            "b_transposed": layer.transposed,
            "b_base": first,
            "b_per_image": jobs.matrix_tiles(k, n),
            "k_step": k_step,
            "n_step": n_step,
        }

    def _tile_at(self, place: RingPlace, position: int) -> int:
        return (place.span_start + position % max(1, self.layout.span)) % self.engines.matmul_b_tiles

    def _weights(self, load: Load) -> np.ndarray:
        """The stack of matrices that a load reads."""
        if load.matrix is not None:
            return self._array(load.matrix)[:, :, 0]
        word = jobs.tiles_per_word(self.engines)
        return self.tape[load.tape_start // word : (load.tape_start + load.tiles) // word]

    def _whole_b(self) -> np.ndarray:
        b = self.tiling.graph.inputs[1]
        return self._array(b.channel_range(0, self.tiling.pitches[b]))[None]

    def _array(self, tensor: Tensor) -> np.ndarray:
        return self.locations[tensor.base].array(tensor)


def add_load(engines: Engines, program: Program, matrices: np.ndarray, first_tile: int) -> Program:
    """Adds a step that only loads a stack of matrices."""
    cycles = jobs.STEP_CYCLES + jobs.load_words(engines, matrices)
    job = LAYER.job(**jobs.load_fields(matrices, first_tile))
    return program.add(job, weights=matrices, cycles=cycles, name="loading weights")


def _operand_fields(step: Step) -> Fields:
    """What the image holds, and what the side stream does to the sums before the epilogue."""
    part, (source, side, _) = step.part, step.streams
    fields: Fields = {
        "a_signed": source.dtype.kind == "i",
        # A pool's bias allows for its image alone, so what a tile reads beyond a row must count for nothing.
        "padding_byte": 0 if part.reach is Reach.POOLED else part.layer.padding_value % 256,
        "adds_sums": not part.starts_sums,
        "side_bytes": bytes_of(side),
    }
    if isinstance(part.layer, Multiply):
        assert side is not None
        fields |= {
            "multiplies_side": True,
            "padding_byte": part.layer.input_zero_point % 256,
            "side_signed": side.dtype.kind == "i",
            "side_zero_point": part.layer.right_zero_point % 256,
        }
    return fields


def _pool_fields(step: Step) -> Fields:
    if step.pool is None:
        return {}
    return {
        "max_pool_size": step.pool.kernel[0],
        "max_pool_top": step.pool.padding[0],
        "max_pool_left": step.pool.padding[1],
        "max_pool_signed": step.streams.target.dtype.kind == "i",
    }


def _constant_weight_fields(engines: Engines, part: Part) -> Fields:
    """How the engine steps through the tiles that `tape` gives a part."""
    weights = part.terms.weights
    fields: Fields = {"b_signed": weights is not None and weights.dtype.kind == "i"}
    if part.reach is Reach.POOLED:
        return fields | {"b_diagonals": True, "one_tile": True}
    if part.reach is Reach.SPREAD:
        diagonals = len(part.terms.rows) * SpreadRow.of(engines, part.layer.window).length
        return fields | {"b_diagonals": True, "k_step": 1, "n_step": diagonals}
    depth = part.paired_depth if part.reach is Reach.PAIRED else part.terms.count
    fields |= {"k_step": 1, "n_step": depth // TILE}
    if isinstance(part.layer, Convolution):
        return fields
    strip_tiles = engines.matmul_columns // TILE
    return fields | {"n_step": strip_tiles, "one_tile": True, "takes_max": isinstance(part.layer, MaxPool)}
