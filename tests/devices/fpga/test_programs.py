"""The sequencer, in its RTL and in the `hls` device's model of it. A Jacobi pass of no sweeps is a copy."""

import gc
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.devices.fpga.buffers import buffer_of
from pynq_mmul.devices.fpga.program import Program
from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.jobs.identify import IDENTIFY
from pynq_mmul.hardware.jobs.jacobi import JACOBI
from pynq_mmul.hardware.jobs.program import HOST_SILENCE_LOG2
from pynq_mmul.hardware.registers import VERSION
from pynq_mmul.sim.board import SimulatedKria
from pynq_mmul.sim.faults import Fault

ROW_BYTES = 32  # the narrowest grid that is whole beats


def copy(program, source, target, **more):
    return program.add(
        JACOBI.job(rows=source.nbytes // ROW_BYTES, columns=4), source=source, target=target, **more
    )


def filled(dev, rng, *shape):
    """Floats that a pass leaves as they are."""
    array = dev.backend.buffers.allocate(shape, np.float32)
    array[...] = 1 + rng.random(shape)
    buffer_of(array).flush()
    return array


def run(dev, program, *results):
    with dev.operation():
        dev.backend.runner.run(program)
    for array in results:
        buffer_of(array).invalidate()


@st.composite
def views(draw, planes, rows, beats):
    """An index that takes so much of a 6 x 9 x 40-beat array, forwards or backwards."""
    index = []
    for count, size in ((planes, 6), (rows, 9)):
        start = draw(st.integers(0, size - count))
        index.append(
            draw(
                st.sampled_from(
                    [slice(start, start + count), slice(start + count - 1, start - 1 if start else None, -1)]
                )
            )
        )
    start = 4 * draw(st.integers(0, 40 - beats))
    return (*index, slice(start, start + 4 * beats))


@given(st.data(), st.integers(1, 3), st.integers(3, 6), st.integers(1, 20).map(lambda pairs: 2 * pairs))
def test_strided_views_move_as_numpy_indexes_them(forms, data, planes, rows, beats):
    taken, put = data.draw(views(planes, rows, beats)), data.draw(views(planes, rows, beats))
    for dev in forms.values():
        rng = np.random.default_rng(0)
        source, target = filled(dev, rng, 6, 9, 160), filled(dev, rng, 6, 9, 160)
        expected = target.copy()
        expected[put] = source[taken]
        run(dev, copy(Program(), source[taken], target[put]), target)
        assert np.array_equal(target, expected)


@pytest.mark.parametrize("times", [1, 2, 7])
def test_each_step_reads_what_the_one_before_wrote(dev, rng, times):
    """The loop turns the rows of an array round by one."""
    rows, spare = filled(dev, rng, 5, 24), filled(dev, rng, 5, 24)
    expected, program = np.roll(rows, times, axis=0), Program()
    with program.repeat(times):
        copy(program, rows[:-1], spare[1:])
        copy(program, rows[-1], spare[0])
        copy(program, spare, rows)
    run(dev, program, rows)
    assert np.array_equal(rows, expected)
    assert (dev.last_run.starts, dev.last_run.transfers) == (1, 6 * times)


def test_only_measured_jobs_give_results(dev):
    program = Program()
    for item, measured in ((0, False), (1, True), (200, True)):
        program.add(IDENTIFY.job(item=item), measured=measured)
    run(dev, program)
    assert dev.backend.runner.result() == VERSION  # and not the larger magic number


def test_the_gap_between_jobs_and_the_times_of_steps(forms, rng, tmp_path):
    dev = forms["rtl"]
    one, other, program = filled(dev, rng, 64, 8), filled(dev, rng, 64, 8), Program()
    with program.repeat(3):
        copy(copy(program, one, other), other, one, timed=True)
    with dev.waveform(tmp_path / "run.vcd"):
        run(dev, program)
    times = dev.backend.runner.step_times()
    assert len(times) == 3 and 0 < dev.last_run.cycles - times[-1] < 50

    text = (tmp_path / "run.vcd").read_text()
    names = dict(re.findall(r"\$var wire 1 (\S) (\w+)", text))
    now, ended, gaps = dict.fromkeys(names.values(), False), None, []
    for cycle, changes in enumerate(text.split("1!\n")[1:]):
        now |= {names[code]: bit == "1" for bit, code in re.findall(r"^b([01]) (\S)$", changes, re.M)}
        if now["in_stream_TVALID"] and now["in_stream_TREADY"] and ended:
            gaps, ended = [*gaps, cycle - ended], None
        if now["out_stream_TVALID"] and now["out_stream_TREADY"] and now["out_stream_TLAST"]:
            ended = cycle
    assert len(gaps) == 5 and 100 < min(gaps) <= max(gaps) <= 150


@pytest.mark.parametrize("written", [False, True])
def test_a_program_stays_inside_its_buffers(dev, rng, written):
    good, small = filled(dev, rng, 16, 8), filled(dev, rng, 16 * 8 - 4)
    beyond = np.lib.stride_tricks.as_strided(small, good.shape, good.strides)
    program = copy(Program(), good, good)
    copy(program, *((good, beyond) if written else (beyond, good)), name="one beat too far")
    with pytest.raises(pm.DeviceError, match=r"step 2 of 2 \(one beat too far\).* outside its buffer"):
        run(dev, program)


def test_a_buffer_that_is_only_read_cannot_be_written(dev, rng):
    source, target = filled(dev, rng, 8, 8), filled(dev, rng, 8, 8)
    before, program = target.copy(), copy(Program(), source, target)
    program.written.clear()
    with pytest.raises(pm.DeviceError, match="read-only"):
        run(dev, program)
    buffer_of(target).invalidate()
    assert np.array_equal(target, before)


def test_an_error_names_its_step_and_stops_the_rest(dev, rng):
    source, target = filled(dev, rng, 8, 8), filled(dev, rng, 8, 8)
    before, program = target.copy(), Program()
    with program.repeat(4):
        copy(program, source, source)
    copy(program.add(JACOBI.job(rows=1)), source, target)
    with pytest.raises(pm.DeviceError, match=r"step 5 of 6 \(jacobi\), the IP reports error 2"):
        run(dev, program)
    buffer_of(target).invalidate()
    assert np.array_equal(target, before)


@pytest.mark.parametrize("fault", [*Fault.__members__.values(), KeyboardInterrupt], ids=str)
def test_trouble_in_mid_program(dev, rng, monkeypatch, fault):
    if fault in (Fault.NONE, Fault.STUCK_DMA_RESET):
        fault = Fault.STALLED_IP | Fault.EARLY_TLAST_OUT
    one, other, program = filled(dev, rng, 64, 8), filled(dev, rng, 64, 8), Program()
    with program.repeat(10**6):
        copy(copy(program, one, other), other, one)
    steps_done = dev.backend.runner.steps_done

    def strike():
        if fault is KeyboardInterrupt:
            raise fault
        dev.device.faults = fault
        return steps_done()

    with monkeypatch.context() as patch:
        patch.setattr(dev.backend.runner, "steps_done", strike)
        with pytest.raises((pm.DeviceError, KeyboardInterrupt)) as caught:
            run(dev, program)
    assert fault is KeyboardInterrupt or re.search(r"in step \d\d+ of 2,000,000", str(caught.value))
    dev.device.faults = Fault.NONE
    source = filled(dev, rng, 64, 8)
    run(dev, copy(Program(), source, other), other)
    assert np.array_equal(other, source)


def test_buffers_live_until_the_sequencer_has_stopped(dev, rng):
    memory, source = dev.device.memory, filled(dev, rng, 4096, 8)
    program, before = copy(Program(), source, source), memory.buffers
    with dev.operation():
        dev.backend.runner.start(program)
        for _ in range(3):
            dev.backend.runner.is_busy()
    dev.device.faults = Fault.STALLED_MEMORY
    del source
    dev.backend.runner.recover()
    gc.collect()
    assert memory.buffers == before
    dev.device.faults = Fault.NONE
    dev.backend.runner.recover()
    assert memory.buffers == before - 1
    with pytest.raises(pm.DeviceError, match="outlived"):
        run(dev, program)


@pytest.mark.exhaustive
def test_a_program_pauses_while_its_host_is_silent(rng):
    with pm.cluster(1, config="small") as ring:
        dev, program = ring.devices[0], Program()
        array = filled(dev, rng, 64, 8)
        with program.repeat(10**6):
            copy(program, array, array)
        dev.backend.runner.start(program)
        ring.simulation.run((1 << HOST_SILENCE_LOG2) + 10_000)
        last_beat = ring.simulation.last_beat
        assert ring.simulation.cycle - last_beat > 9000
        dev.backend.runner.steps_done()
        ring.simulation.run(1000)
        assert ring.simulation.last_beat > last_beat


@pytest.mark.slow
def test_a_configuration_may_leave_an_engine_out():
    small = load_config("small")
    sizes = {name: 0 for name in vars(small.engines) if name.startswith("matmul_")}
    board = SimulatedKria("hls", replace(small, engines=replace(small.engines, **sizes)))
    with pm.MMulOverlay(device=board) as dev:
        assert dev.jacobi(np.full((3, 3), 4.0), f=4, iterations=1).u[1, 1] == 5
        with pytest.raises(pm.DeviceError, match="has no matmul engine"):
            dev.matmul([[1]], [[1]])
