"""The sensor on a Kria's 5 V supply: an INA260, which Linux shows as a hardware monitor."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HARDWARE_MONITORS = Path("/sys/class/hwmon")
SAMPLE_SECONDS = 0.01


@dataclass(frozen=True)
class PowerDraw:
    """The watts that the whole module drew: the chip, its memory and its regulators."""

    at_rest: float
    mean: float
    peak: float


def find_power_sensor() -> Path | None:
    """The file that gives the power in microwatts, or None on a machine without the sensor."""
    for name in sorted(HARDWARE_MONITORS.glob("*/name")):
        sensor = name.with_name("power1_input")
        if name.read_text().startswith("ina260") and sensor.exists():
            return sensor
    return None


def measure_power(sensor: Path, work: Callable[[], object], seconds: float) -> PowerDraw:
    """Repeats `work` for so long in another thread, and reads the sensor meanwhile."""
    at_rest = _watts(sensor)
    deadline = time.monotonic() + seconds

    def keep_working() -> None:
        while time.monotonic() < deadline:
            work()

    samples: list[float] = []
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(keep_working)
        while not samples or not working.done():
            time.sleep(SAMPLE_SECONDS)
            samples.append(_watts(sensor))
        working.result()
    return PowerDraw(at_rest, statistics.mean(samples), max(samples))


def _watts(sensor: Path) -> float:
    return int(sensor.read_text()) / 1e6
