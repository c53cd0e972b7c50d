"""The IP as a device."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import DeviceError
from ...graph.epilogue import Epilogue
from ...graph.graph import Graph
from ...graph.layers import Layer
from ...hardware import registers
from ...hardware.config import Engines
from ...hardware.engines import engines_in
from ...hardware.jobs.identify import IDENTIFY
from ...hardware.jobs.jacobi import JACOBI_LANES
from ...hardware.jobs.matmul import TILE
from ..backend import Backend, Meter
from ..executable import Executable
from ..host_product import HostProduct, device_can_finish
from ..weights import Weights
from .buffers import Buffers
from .matmul.engine import MatmulEngine
from .matmul.executable import FpgaExecutable
from .matmul.locations import PackedMatrix
from .matmul.planner.layer_cuts import why_unsupported
from .matmul.thin_products import compile_thin_product
from .platform import Platform
from .poisson.engine import JacobiEngine
from .program import Program
from .runner import Runner


class FpgaBackend(Backend):
    """The engines in the fabric of a real or simulated board. It is usable once `attach` has found them."""

    max_stacked_bytes = 1 << 20
    runner: Runner
    buffers: Buffers
    engines: Engines

    def __init__(self, platform: Platform, bitfile: Path) -> None:
        self.name = platform.device_name
        self.description = platform.description
        self.simulated = platform.simulated
        self.platform = platform
        self.waiting = platform.waiting
        self._bitfile = str(bitfile)

    def attach(self, overlay: Any) -> None:
        """Takes over the IP, after a download or in place of one."""
        self.platform.require_loaded(self._bitfile)
        if hasattr(self, "runner"):
            self._reclaim()
            return
        self.buffers = Buffers(overlay.device)
        self.runner = Runner(overlay, self.platform, self.buffers)
        self.engines = self._identify()
        self.macs_per_cycle = self.engines.macs_per_cycle
        self._engine_names = {engine.name for engine in engines_in(self.engines)}
        self._matmul = MatmulEngine(self.engines, self.runner, self.buffers)
        self._jacobi = JacobiEngine(self.engines, self.runner, self.buffers)

    @property
    def clock_mhz(self) -> float | None:  # type: ignore[override]
        return self.runner.clock_mhz

    def stop(self) -> None:
        """Stops what a stream has left running, since a download would cut its bursts short."""
        if hasattr(self, "runner"):
            self.runner.stop_detached()

    def facts(self) -> dict[str, str]:
        engines = self.engines
        return {
            "MACs a cycle": f"{engines.macs_per_cycle:,}",
            "Memory for B": f"{engines.matmul_b_tiles * TILE * TILE // 1024:,} KiB",
            "Jacobi updates a cycle": str(engines.jacobi_stages * JACOBI_LANES),
            "Links": str(engines.links),
            "Clock": f"{self.clock_mhz:g} MHz" if self.clock_mhz else "none in C simulation",
        }

    def begin(self) -> None:
        self.platform.require_loaded(self._bitfile)
        if self.runner.needs_reset:
            self._reclaim()
        self.meter = self.runner.meter = Meter()

    def compile(self, graph: Graph) -> Executable:
        self.require_engine("matmul")
        graph.check()
        if not graph.is_one_product:
            return FpgaExecutable(self._matmul, graph)
        layer = graph.operations[0].layer
        if not device_can_finish(layer.epilogue, layer.channels):
            # It asks `multiply` for the raw sums of short pieces, which the device can finish.
            return HostProduct(self, graph)
        return compile_thin_product(self._matmul, graph) or FpgaExecutable(self._matmul, graph)

    def pack(self, weights: Weights) -> PackedMatrix | None:
        self.require_engine("matmul")
        return self._matmul.pack(weights)

    def multiply(self, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray) -> None:
        self.run_product(a, b, epilogue, out)

    def why_unsupported(self, layer: Layer) -> str | None:
        if "matmul" not in self._engine_names:
            return "this configuration has no matmul engine"
        return super().why_unsupported(layer) or why_unsupported(self.engines, layer)

    def poisson_engine(self) -> JacobiEngine:
        self.require_engine("jacobi")
        return self._jacobi

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return self.buffers.allocate(shape, dtype)

    def close(self) -> None:
        super().close()
        self._matmul.drop_copies()
        self.buffers.clear()
        self.runner.close()

    def require_engine(self, name: str) -> None:
        if name not in self._engine_names:
            raise DeviceError(f"{self.description} has no {name} engine; choose another configuration")

    def _reclaim(self) -> None:
        self.runner.reset()
        if self._identify() != self.engines:
            self.runner.reset()  # so that the next operation checks again
            raise DeviceError(f"{self._bitfile} was rebuilt and loaded again; open the device again")

    def _identify(self) -> Engines:
        def item(index: int) -> int:
            self.runner.run(Program().add(IDENTIFY.job(item=index), measured=True))
            return self.runner.result()

        if (magic := item(0)) != registers.MAGIC:
            raise DeviceError(f"the IP in {self._bitfile} is not pynq_mmul's: its ID reads {magic:#010x}")
        if (version := item(1)) != registers.VERSION:
            raise DeviceError(
                f"{self._bitfile} holds version {version} of the IP, and this driver needs version "
                f"{registers.VERSION}; build it again with `pynq-mmul build`"
            )
        return Engines(*(item(2 + index) for index in range(len(fields(Engines)))))
