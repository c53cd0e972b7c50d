"""`pm.cluster`: collectives, Poisson solvers and matmul on a ring of simulated boards, cycle for cycle."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..devices.network import Call
from ..hardware.jobs.network import NET_MAX_BOARDS, Collective, Reduction
from ..poisson.plate import Plate
from ..poisson.problem import Spacing
from ..poisson.solution import GridSolution
from ..support.arguments import check_whole
from ..support.table import Table
from .engine import EngineCall, run_engine
from .jacobi import jacobi, prepare
from .lockstep import LockstepGroup
from .matmul import matmul

Arrays = Iterable[ArrayLike]  # one for each board


def cluster(boards: int, config: str = "kr260", link: str = "1g", device: str = "rtl") -> "Ring":
    """Simulates a ring of boards, with links of "1g" or "10g" and the IP in the form "rtl" or "hls"."""
    size = check_whole(boards, "the number of boards")
    if not 1 <= size <= NET_MAX_BOARDS:
        raise ValueError(f"a ring has 1 to {NET_MAX_BOARDS} boards, not {size}")
    if device not in ("rtl", "hls"):
        raise ValueError(f"a simulated board's device is 'rtl' or 'hls', not {device!r}")
    return Ring(size, device, config, link)


class Ring(LockstepGroup):
    """What `pm.cluster` returns: simulated boards, cabled in a ring.

    Collectives take an array for each board, and return one for each board that gets a result. Blocks are
    joined and cut along the first axis. `op` is sum, min or max, or for integers also band, bor, bxor, land,
    lor or lxor.
    """

    def barrier(self) -> None:
        self._collective(Call(Collective.BARRIER), [None] * self.size)

    def send(self, array: ArrayLike, source: int, dest: int) -> np.ndarray:
        """What `dest` receives. The boards between the two relay it."""
        data, source, dest = _as_array(array), check_whole(source, "source"), check_whole(dest, "dest")
        call = Call(Collective.SEND, data.size, data.dtype, root=source, peer=dest)
        return self._collective(call, [data] * self.size, data.shape)[dest]

    def bcast(self, array: ArrayLike, root: int = 0) -> list[np.ndarray]:
        data, root = _as_array(array), check_whole(root, "root")
        call = Call(Collective.BCAST, data.size, data.dtype, root=root)
        results = self._collective(call, [data] * self.size, data.shape)
        results[root] = data.copy()
        return results

    def reduce(self, arrays: Arrays, op: str = "sum", root: int = 0) -> np.ndarray:
        return self._whole_arrays(Collective.REDUCE, arrays, op, root)[root]

    def allreduce(self, arrays: Arrays, op: str = "sum") -> list[np.ndarray]:
        return self._whole_arrays(Collective.ALLREDUCE, arrays, op)

    def scan(self, arrays: Arrays, op: str = "sum") -> list[np.ndarray]:
        return self._whole_arrays(Collective.SCAN, arrays, op)

    def exscan(self, arrays: Arrays, op: str = "sum") -> list[np.ndarray | None]:
        """The first board gets None."""
        return self._whole_arrays(Collective.EXSCAN, arrays, op)

    def gather(self, arrays: Arrays, root: int = 0) -> np.ndarray:
        return self._whole_arrays(Collective.GATHER, arrays, root=root)[root]

    def allgather(self, arrays: Arrays) -> list[np.ndarray]:
        return self._whole_arrays(Collective.ALLGATHER, arrays)

    def scatter(self, array: ArrayLike, root: int = 0) -> list[np.ndarray]:
        return self._blocks(Collective.SCATTER, [array] * self.size, root=root)

    def reduce_scatter(self, arrays: Arrays, op: str = "sum") -> list[np.ndarray]:
        return self._blocks(Collective.REDUCE_SCATTER, arrays, op)

    def alltoall(self, arrays: Arrays) -> list[np.ndarray]:
        return self._blocks(Collective.ALLTOALL, arrays)

    def neighbor_alltoall(self, arrays: Arrays) -> list[np.ndarray]:
        """A halo exchange. Each array is two blocks: one for the previous board, and one for the next.

        Each result is likewise the block that the previous board sent, and then the next board's.
        """
        return self._blocks(Collective.EXCHANGE, arrays)

    def jacobi(
        self,
        u: ArrayLike,
        f: ArrayLike | None = None,
        h: Spacing = 1.0,
        iterations: int | None = None,
        tol: float | None = None,
        fixed: ArrayLike | None = None,
        dtype: DTypeLike = np.float32,
        k: ArrayLike | None = None,
        loss: ArrayLike | None = None,
    ) -> GridSolution:
        """As a device's `jacobi`, with the rows split over the boards."""
        return jacobi(self, u, f, h, iterations, tol, fixed, dtype, k, loss)

    def poisson(
        self,
        shape: Sequence[int],
        h: Spacing = 1.0,
        fixed: ArrayLike | None = None,
        k: ArrayLike | None = None,
        loss: ArrayLike | None = None,
    ) -> Plate:
        """As a device's `poisson`. Each board keeps a slab of the geometry."""
        operation = partial(self.operation, uses_ip=True)
        with operation():
            return Plate(prepare(self, shape, h, fixed, k, loss), operation)

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        shift: int | None = None,
        dtype: DTypeLike | None = None,
        out: np.ndarray | None = None,
        **layer: Any,
    ) -> Any:
        """As a device's `matmul`. Board 0 broadcasts B, and each board multiplies its share of A's rows."""
        return matmul(self, a, b, shift, dtype, out, **layer)

    def run_engine(self, calls: Iterable[EngineCall]) -> list[np.ndarray]:
        """Runs an engine of your own that uses the pipes, with one call a board. Returns each one's bytes."""
        return run_engine(self, list(calls))

    def __enter__(self) -> "Ring":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' if self.closed else ''}{self.description}>"

    def _repr_markdown_(self) -> str:
        remark = " (closed)" if self.closed else ""
        table = Table(f"**{self.description}**{remark}", ["Boards", str(self.size)])
        for label, value in self.devices[0].backend.facts().items():
            table.add(label, value)
        return str(table)

    def _whole_arrays(self, kind: Collective, arrays: Arrays, op: str = "sum", root: int = 0) -> list[Any]:
        """A collective in which each board's array is one block."""
        data = self._one_each(arrays)
        shape = data[0].shape
        if kind in (Collective.GATHER, Collective.ALLGATHER):
            shape = (self.size * shape[0], *shape[1:]) if shape else (self.size,)
        call = Call(kind, data[0].size, data[0].dtype, _reduction(op), check_whole(root, "root"))
        return self._collective(call, data, shape)

    def _blocks(self, kind: Collective, arrays: Arrays, op: str = "sum", root: int = 0) -> list[Any]:
        """A collective that cuts each board's array into blocks."""
        data = self._one_each(arrays)
        shape = data[0].shape
        blocks = 2 if kind is Collective.EXCHANGE else self.size
        if not shape or shape[0] % blocks:
            raise ValueError(f"an array of shape {shape} cannot be cut into {blocks} equal blocks of rows")
        if kind not in (Collective.ALLTOALL, Collective.EXCHANGE):
            shape = (shape[0] // blocks, *shape[1:])
        call = Call(kind, data[0].size // blocks, data[0].dtype, _reduction(op), check_whole(root, "root"))
        return self._collective(call, data, shape)

    def _one_each(self, arrays: Arrays) -> list[np.ndarray]:
        if not np.iterable(arrays):
            raise TypeError(f"{self.size} boards need one array each, not {arrays!r}")
        data = [_as_array(array) for array in arrays]
        if len(data) != self.size:
            raise ValueError(f"{self.size} boards need one array each, not {len(data)} arrays")
        for rank, array in enumerate(data):
            if (array.shape, array.dtype) != (data[0].shape, data[0].dtype):
                raise ValueError(
                    f"rank {rank} has {array.dtype} of shape {array.shape}, "
                    f"but rank 0 has {data[0].dtype} of shape {data[0].shape}"
                )
        return data

    def _collective(self, call: Call, data: list[Any], shape: tuple[int, ...] = ()) -> list[Any]:
        call.check(self.size)
        with self.operation():
            results = self.drive([node.collective(call, data[node.rank]) for node in self.nodes])
        return [None if result is None else result.reshape(shape) for result in results]


def _as_array(values: ArrayLike) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError("an array has masked values; fill them first")
    return np.asarray(values)


def _reduction(op: str) -> Reduction:
    if not isinstance(op, str) or op.upper() not in Reduction.__members__:
        names = ", ".join(reduction.name.lower() for reduction in Reduction)
        raise ValueError(f"unknown operation {op!r}; choose one of {names}")
    return Reduction[op.upper()]
