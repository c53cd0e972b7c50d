"""Runs a workload on each device, checks every result, and keeps the times."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import api
from ..device_table import DEVICES, find_device
from ..errors import DeviceError
from ..hardware.config import load_config
from ..measure.references import same_bits
from ..measure.timer import time_in_turns
from ..operations.run import Run
from ..support.progress import Progress

MIN_WARM_RUNS, MAX_WARM_RUNS = 3, 25
WARM_SECONDS = 1.0
SLOW_RUN_SECONDS = 3.0  # a device this slow, like a simulated one, gets one warm run
MAX_SIMULATED_CYCLES = 1_200_000  # a longer simulation runs only if its device is named


@dataclass(frozen=True)
class Workload:
    """One computation, to run on each device."""

    run: Callable[[Any], np.ndarray]
    expected: Callable[[], np.ndarray]
    rough_cycles: float  # to judge how long a simulation would take


@dataclass(frozen=True)
class Measurement:
    """One device's figures. Times are host seconds; None stands for what the device cannot give."""

    device: str
    description: str
    simulated: bool
    correct: bool
    setup_seconds: float
    first_seconds: float
    warm_seconds: tuple[float, ...]
    kernel_seconds: float | None
    transfer_seconds: float | None
    cycles: int | None
    clock_mhz: float | None
    projected_seconds: float | None  # of a simulated device: cycles over the clock

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.warm_seconds)


def measure_all(
    workload: Workload, devices: Sequence[str] | None, config: str | None
) -> tuple[list[Measurement], dict[str, str]]:
    """The measurements, and for each device that gave none, why."""
    if config is not None:
        load_config(config)
    names = _device_names(devices)
    expected = workload.expected()
    measurements, absent = [], {}
    for name in names:
        if devices is None and find_device(name).simulated and workload.rough_cycles > MAX_SIMULATED_CYCLES:
            absent[name] = "simulating a job this large would take long; name the device to run it anyway"
            continue
        try:
            with Progress(f"running on {name}", ticking=True), api.open(name, config) as device:
                measurements.append(_measure(workload, expected, name, device))
        except DeviceError as error:
            absent[name] = str(error)
    return measurements, absent


def _device_names(devices: Sequence[str] | None) -> list[str]:
    """Each once. A wrong name is refused now, before any time is spent."""
    if devices is None:
        return [name for device in DEVICES.values() for name in device.instances()]
    names = [devices] if isinstance(devices, str) else list(dict.fromkeys(devices))
    for name in names:
        find_device(name)
    return names


class _CheckedRuns:
    """The runs of a workload on one device."""

    def __init__(self, workload: Workload, expected: np.ndarray, device: Any) -> None:
        self._call = partial(workload.run, device)
        self._expected = expected
        self._device = device
        self.all_correct = True
        self.records: list[Run] = []

    def time(self, count: int) -> tuple[float, ...]:
        """Makes `count` more runs, and returns the seconds of each."""
        timing = time_in_turns({"run": self._call}, count - 1, check=self._check)["run"]
        return timing.first, *timing.runs

    def _check(self, _: str, result: np.ndarray) -> None:
        if not same_bits(np.asarray(result), np.asarray(self._expected)):
            self.all_correct = False
        self.records.append(self._device.last_run)


def _measure(workload: Workload, expected: np.ndarray, name: str, device: Any) -> Measurement:
    runs = _CheckedRuns(workload, expected, device)
    load_seconds_before = device.load_seconds
    (first,) = runs.time(1)
    first -= device.load_seconds - load_seconds_before  # a kernel that was built on first use is set-up
    warm = runs.time(_warm_runs(device, first))
    if not device.simulated and min(warm) < WARM_SECONDS / MAX_WARM_RUNS:
        device.backend.times_tiny_products = True  # only now, since it slows their calls
        runs.time(len(warm))
    records = runs.records[-len(warm) :]
    return Measurement(
        device=name,
        description=device.description,
        simulated=device.simulated,
        correct=runs.all_correct,
        setup_seconds=device.load_seconds,
        first_seconds=first,
        warm_seconds=warm,
        kernel_seconds=_kernel_seconds(device, records),
        transfer_seconds=_median(run.transfer_seconds for run in records),
        cycles=records[-1].cycles,
        clock_mhz=records[-1].clock_mhz,
        projected_seconds=records[-1].projected_seconds if device.simulated else None,
    )


def _warm_runs(device: Any, first_seconds: float) -> int:
    if device.simulated or first_seconds > SLOW_RUN_SECONDS:
        return 1
    return min(max(int(WARM_SECONDS / first_seconds), MIN_WARM_RUNS), MAX_WARM_RUNS)


def _kernel_seconds(device: Any, records: list[Run]) -> float | None:
    seconds = _median(run.kernel_seconds for run in records)
    if seconds is None and not device.simulated:
        return _median(run.projected_seconds for run in records)  # a real FPGA counts its cycles
    return seconds


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
