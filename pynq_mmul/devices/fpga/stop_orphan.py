"""Stops the program of a process that was killed. `page_keeper` runs it, with the mark as its input."""

import sys

from .kria import RealKria
from .loaded_design import LoadedDesign


def stop_orphan(board: RealKria, mark: int) -> None:
    """Does nothing if another process has taken over, since that began with a reset."""
    with board.new_lock().held():
        loaded = LoadedDesign.find(board.device)
        if loaded and loaded.read_mark() == mark:
            loaded.halt()
            loaded.release()


if __name__ == "__main__":
    stop_orphan(RealKria(), int.from_bytes(sys.stdin.buffer.read(), sys.byteorder))
