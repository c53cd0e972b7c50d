"""How many tiles of later weights each step loads while it runs.

A step takes what memory has to spare. Where that cannot keep the array fed, memory sets the pace in any case,
so the step takes a little more, and memory does not idle while its pipeline fills and empties.
"""

from .....hardware.config import Engines
from .....hardware.jobs.matmul import TILE
from ..jobs import MEMORY_BYTES, PORT_BYTES, STEP_CYCLES
from .ring import RingLayout
from .steps import Step
from .transfers import bytes_of

SATURATION = 1.15  # times what memory is expected to move during a step, which keeps it busy throughout


def load_budgets(engines: Engines, steps: list[Step], layout: RingLayout) -> list[int]:
    spares = [_tiles_beside(engines, step, step.pace.cycles + STEP_CYCLES // 4) for step in steps]
    places = [layout.positions[step.part] for step in steps]
    rooms = [place.start + layout.span for place in places]

    # How far the loads must have come by the end of each step, if no later one is to wait.
    dues = [0] * len(steps)
    for index in reversed(range(len(steps) - 1)):
        following = index + 1
        dues[index] = min(rooms[index], max(places[following].stop, dues[following] - spares[following]))

    budgets, loaded = [], 0
    for step, spare, place, room, due in zip(steps, spares, places, rooms, dues, strict=True):
        loaded = max(loaded, place.stop)
        saturating = _tiles_beside(engines, step, SATURATION * (step.pace.cycles + STEP_CYCLES))
        budgets.append(max(spare, min(due - loaded, saturating)))
        loaded = min(loaded + budgets[-1], room)
    return budgets


def _tiles_beside(engines: Engines, step: Step, cycles: float) -> int:
    """What the ports and memory can bring in so many cycles, beside the step's own streams."""
    source, side, target = step.streams
    read = bytes_of(source) + bytes_of(side)
    by_ports = PORT_BYTES * engines.memory_ports * cycles - read
    by_memory = MEMORY_BYTES * cycles - read - bytes_of(target)
    return max(0, int(min(by_ports, by_memory, engines.stream_bytes * cycles))) // TILE**2
