"""The IP as a device."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import DeviceError
from ...hardware import registers
from ...hardware.config import Engines
from ...hardware.engines import engines_in
from ...hardware.jobs.identify import IDENTIFY
from ...hardware.jobs.jacobi import JACOBI_LANES
from ...hardware.jobs.matmul import TILE
from ..backend import Backend, ResidentWeights
from ..layers import CompiledLayers, Epilogue, Layer
from ..poisson.levels import PoissonEngine
from .buffers import Buffers
from .matmul.layer_parts import why_unsupported
from .matmul.layers import FpgaLayers
from .matmul.products import Products
from .platform import Platform
from .poisson.engine import JacobiEngine
from .program import Program
from .runner import Runner


class FpgaBackend(Backend):
    """Usable once `attach` has found the IP."""

    max_stacked_bytes = 1 << 20
    runner: Runner
    buffers: Buffers
    engines: Engines

    def __init__(self, platform: Platform, bitfile: Path) -> None:
        self.name = platform.device_name
        self.description = platform.description
        self.simulated = platform.simulated
        self.platform = platform
        self._bitfile = bitfile

    def attach(self, overlay: Any) -> None:
        """Takes over the IP, after a download or in place of one."""
        self.platform.require_loaded(self._bitfile)
        if hasattr(self, "runner"):
            self._reclaim()
            return
        self.buffers = Buffers(overlay.device)
        self.runner = Runner(overlay, self.platform, self.buffers)
        self.engines = self._identify()
        self._engine_names = {engine.name for engine in engines_in(self.engines)}
        self._products = Products(self.engines, self.runner, self.buffers)
        self._jacobi = JacobiEngine(self.engines, self.runner, self.buffers)

    @property
    def clock_mhz(self) -> float | None:  # type: ignore[override]
        return self.runner.clock_mhz

    @property
    def waited_seconds(self) -> float:  # type: ignore[override]
        return self.platform.waiting.seconds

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
        super().begin()
        self.platform.require_loaded(self._bitfile)
        if self.runner.needs_reset:
            self._reclaim()
        self.runner.meter = self.meter

    def piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        self.require_engine("matmul")
        return k, n

    def make_resident(self, b: np.ndarray) -> ResidentWeights:
        return self._products.make_resident(b)

    def multiply(
        self, a: np.ndarray, b: np.ndarray | ResidentWeights, epilogue: Epilogue, out: np.ndarray
    ) -> None:
        self.require_engine("matmul")
        self._products.multiply(a, b, epilogue, out)

    def repeater(self) -> Callable[[], bool] | None:
        repeat, self._products.repeat = self._products.repeat, None
        return repeat if self.meter.starts == 1 else None

    def why_unsupported(self, layer: Layer) -> str | None:
        if "matmul" not in self._engine_names:
            return "this configuration has no matmul engine"
        return super().why_unsupported(layer) or why_unsupported(self.engines, layer)

    def compile_layers(self, layers: Sequence[Layer], outputs: Sequence[str]) -> CompiledLayers:
        return FpgaLayers(self.engines, self.runner, self.buffers, self._products, layers, outputs)

    def poisson_engine(self) -> PoissonEngine:
        self.require_engine("jacobi")
        return self._jacobi

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return self.buffers.allocate(shape, dtype)

    def close(self) -> None:
        self._products.close()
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
