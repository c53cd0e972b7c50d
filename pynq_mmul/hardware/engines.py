"""The list of engines. Both forms of the IP, their sources and the driver's checks follow from it."""

from dataclasses import asdict, dataclass

from .config import Engines
from .jobs.conduction import CONDUCTION
from .jobs.jacobi import JACOBI, MULTIGRID
from .jobs.matmul import LAYER, MATMUL
from .layout import JobFormat

INPUT_STREAMS = ("in", "side", "weight")


@dataclass(frozen=True)
class Engine:
    """A part of the IP that does some kinds of job.

    Its RTL is rtl/NAME/, its HLS is hls/NAME*, and its sizes are the fields of `Engines` named NAME_*.
    """

    name: str
    jobs: tuple[JobFormat, ...]
    inputs: tuple[str, ...] = ("in",)  # the streams that it reads
    wide: bool = False  # its RTL takes words of `stream_bytes` and the doubled clock, and not just beats
    pipes: bool = False  # its HLS has streams to and from the neighbouring boards

    def is_in(self, sizes: Engines) -> bool:
        """A configuration leaves an engine out by giving none of its sizes."""
        return any(value for name, value in asdict(sizes).items() if name.startswith(f"{self.name}_"))


ENGINES = (
    Engine("matmul", (MATMUL, LAYER), INPUT_STREAMS, wide=True),
    Engine("jacobi", (JACOBI, MULTIGRID, CONDUCTION), inputs=INPUT_STREAMS),
)


def engines_in(sizes: Engines) -> list[Engine]:
    return [engine for engine in ENGINES if engine.is_in(sizes)]


def has_pipe_streams(sizes: Engines) -> bool:
    """Whether the IP and the network block have streams between them for an engine's own use."""
    names = [engine.name for engine in engines_in(sizes) if engine.pipes]
    if len(names) > 1 or (names and not sizes.links):
        raise ValueError(
            f"a configuration needs links for {' and '.join(names)}, and one engine at most can use them"
        )
    return bool(names)
