import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.measure.instructions import InstructionCounter
from pynq_mmul.measure.projection import Cycles, count_cycles, project


def test_a_call_takes_the_hosts_time_and_then_the_fabrics():
    projection = project(Cycles(slow=600_000, fast=500_000), host_instructions=800_000)
    assert (projection.fast, projection.slow) == pytest.approx((0.003, 0.004))
    assert str(projection) == "3 ms to 4 ms"
    assert projection.rates() == "250 to 333"


def test_overlapped_work_counts_only_where_it_outlasts_the_fabric():
    projection = project(Cycles(slow=600_000, fast=250_000), 2_400_000, overlapped_instructions=1_600_000)
    assert (projection.fast, projection.slow) == pytest.approx((0.001 + 0.002, 0.001 + 0.003))


def test_cycles_are_counted_at_both_speeds_of_memory():
    with pm.open("rtl", "small") as dev:
        a, rates = np.ones((16, 16), np.uint8), []

        def call():
            rates.append(dev.device.ddr_bytes_per_cycle)
            dev.matmul(a, a)

        cycles = count_cycles(dev, call)
        assert rates == [51, 9e9 / 200e6]
        assert cycles.slow == dev.last_run.cycles
        assert dev.device.ddr_bytes_per_cycle == 51


def test_counting_without_the_emulator_says_how_to_get_it():
    with pytest.raises(pm.DeviceError, match="scripts/arm/python"):
        InstructionCounter()
