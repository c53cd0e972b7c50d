"""The driver of one board's network block. A ring drives one for each board, and an MPI rank its own."""

from .calls import Call
from .faults import RingError
from .node import Node
from .routines import Routine, complete

__all__ = ["Call", "Node", "RingError", "Routine", "complete"]
