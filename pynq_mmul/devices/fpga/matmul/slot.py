"""A run that goes on in the fabric while the host does other things."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...executable import Slot
from .engine import MatmulEngine
from .launch import Launch

if TYPE_CHECKING:
    from .executable import FpgaExecutable


class FpgaSlot(Slot):
    """A slot on the FPGA. Its launch has its own buffers for inputs and outputs, which no other call uses."""

    _executable: "FpgaExecutable"

    def __init__(self, executable: "FpgaExecutable", engine: MatmulEngine, launch: Launch) -> None:
        super().__init__(executable)
        self._runner, self._store, self._launch = engine.runner, engine.store, launch
        self._cycles: int | None = None  # once the run has ended

    def stage(self, inputs: Sequence[np.ndarray]) -> None:
        self._launch.stage(inputs)

    def start(self) -> None:
        """All that can be done is done before the wait for the last run, since the fabric idles after it."""
        runner, store, launch = self._runner, self._store, self._launch
        store.begin(runner.resets)
        if launch.tape_residence:
            store.note_use(launch.tape_residence)
        programs = launch.claim_ring(store)
        if not programs.last.pinned:
            runner.pin(programs.last)

        def on_end(cycles: int) -> None:
            self._cycles = cycles
            self._executable.last_timed = programs

        try:
            programs.start(runner)
            self._cycles = None
            programs.detach(runner, on_end)
        finally:
            runner.recover()
        store.end(runner.resets)  # should the run fail, a reset follows, and the store then forgets

    def wait(self) -> None:
        runner = self._runner
        while self._cycles is None:
            try:
                runner.join()
            finally:
                runner.recover()
            if self._cycles is None:  # a reset ended the run, as when another process took the board
                self.start()
        if self._cycles:
            runner.meter.cycles = (runner.meter.cycles or 0) + self._cycles

    def collect(self) -> list[np.ndarray]:
        outputs = self._executable.new_outputs()
        self._launch.collect([*self._executable.graph.inputs, *outputs])
        return outputs
