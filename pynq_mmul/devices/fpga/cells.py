"""The registers of an overlay's cells, and the sequence that resets them all."""

import secrets
from collections.abc import Callable
from typing import Any

from ...errors import DeviceError
from ...hardware import design, registers
from ...hardware.jobs.program import FOLLOW, SEQUENCER_QUIET, SequencerRegister
from .platform import Platform, Registers
from .polling import poll

# The AXI DMA (PG021): where each channel's registers begin, their offsets from there, and their bits.
_DMA_CHANNELS = (0x00, 0x30)
_DMA_CONTROL, _DMA_STATUS = 0x00, 0x04
_DMA_RUN, _DMA_RESET = 0x1, 0x4
_DMA_HALTED = 0x1


class Cells:
    """The blocks on the register bus. They go by offsets, as Vivado gives an RTL module no register names."""

    def __init__(self, overlay: Any, platform: Platform) -> None:
        def registers_of(cell: design.Cell) -> Registers:
            found = overlay.ip_dict[cell.name]
            return platform.registers(found["phys_addr"], found["addr_range"])

        self.ip = registers_of(design.IP)
        self.sequencer = registers_of(design.SEQUENCER)
        self.network = registers_of(design.NETWORK) if design.NETWORK.name in overlay.ip_dict else None
        self._reset_line = registers_of(design.RESET)
        self._dma = registers_of(design.DMA)
        self._board_mark = platform.board_mark()
        self.mark = 0  # a random number that the last reset left in the IP

    def is_marked(self) -> bool:
        """False if another driver, or a job sent by hand, has used the IP since our last reset.

        The shared word comes first: an IP that a killed process left in reset would never answer.
        """
        return self._board_mark[0] == self.mark == self.ip.read(registers.OPCODE)

    def reset(self, timeout: float) -> None:
        """Stops everything, and leaves the IP idle and marked, and both channels of the DMA running."""

        def wait(what: str, has_happened: Callable[[], object]) -> None:
            if not poll(has_happened, timeout):
                raise DeviceError(f"timed out after {timeout:g} s waiting for {what}")

        self._board_mark[0] = 0
        try:
            self._reset_line.write(0, 1)
            self._dma.write(_DMA_CONTROL, _DMA_RESET)
            wait("memory to finish its bursts", self._sequencer_is_quiet)
            wait("the DMA's reset", lambda: not self._dma.read(_DMA_CONTROL) & _DMA_RESET)
        finally:
            self._reset_line.write(0, 0)  # a register access to a block in reset would hang the processor
        for channel in _DMA_CHANNELS:
            self._dma.write(channel + _DMA_CONTROL, _DMA_RUN)
        wait("the DMA's start", self._dma_is_running)
        self._leave_mark()

    def _sequencer_is_quiet(self) -> bool:
        return bool(self.sequencer.read(int(SequencerRegister.STATE)) & SEQUENCER_QUIET)

    def _dma_is_running(self) -> bool:
        return not any(self._dma.read(channel + _DMA_STATUS) & _DMA_HALTED for channel in _DMA_CHANNELS)

    def _leave_mark(self) -> None:
        """Tells the IP to take its jobs from the sequencer. It ignores the random bits above the opcode."""
        random_bits = (secrets.randbits(32) | 1 << 31) & ~registers.OPCODE_MASK
        self.mark = FOLLOW.opcode | random_bits
        self.ip.write(registers.OPCODE, self.mark)
        self._board_mark[0] = self.mark
