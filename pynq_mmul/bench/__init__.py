"""Benchmarks. Each suite is a module here with `run(settings) -> Iterator[Table]`."""

from dataclasses import dataclass
from pathlib import Path

SUITES = {
    "matmul": "the matmul engine and its driver",
    "models": "real networks from Hugging Face, beside onnxruntime and AMD's DPU",
    "jacobi": "the Jacobi engine",
    "poisson": "whole solves beside SciPy and PyAMG; with --device rtl, in cycles, which takes minutes",
    "conduction": "materials and insulated edges beside PyAMG and SciPy's LU; with --device rtl, in cycles",
    "solve": "dense systems beside LAPACK, a Jacobi loop and conjugate gradients",
    "collectives": "latency and bandwidth on a simulated ring",
    "scaling": "Jacobi over 1 to 25 simulated boards, which takes twelve minutes of CPU time",
    "conduction-scaling": "a conduction solve on 1 and 8 simulated boards, which takes seven minutes",
    "commands": "whole processes, from start to exit",
    "opencl": "OpenCL matmul beside its peers",
    "opencl-jacobi": "OpenCL Jacobi beside its peers",
}
DEFAULT_SUITES = ("matmul", "jacobi", "collectives")


@dataclass(frozen=True)
class Settings:
    device: str | None = None  # None leaves the choice to the suite
    config: str | None = None
    quick: bool = False
    plot_folder: Path | None = None
