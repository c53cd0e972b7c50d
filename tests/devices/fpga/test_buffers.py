"""The pool, arrays that are used in place, and resident weights."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga.buffers import buffer_of
from pynq_mmul.devices.fpga.matmul import binder, executable, jobs
from tests.reference import exact_matmul, random_matrix


def allocated(dev, values):
    array = dev.allocate(values.shape, values.dtype)
    array[...] = values
    return array


def test_allocated_arrays_are_used_in_place(dev, rng):
    a, b = (allocated(dev, random_matrix(rng, shape)) for shape in [(50, 33), (33, 31)])
    out = dev.allocate((50, 31), np.int32)
    for _ in range(2):
        a[...] = random_matrix(rng, a.shape)
        assert dev.matmul(a, b, out=out) is out
        assert np.array_equal(out, exact_matmul(a, b))
    assert dev.device.memory.buffers == 3 + 1  # the program


def test_views_and_copies_of_allocated_arrays(dev, rng):
    a, b = allocated(dev, random_matrix(rng, (32, 24))), allocated(dev, random_matrix(rng, (24, 24)))
    for view in (a[::2], a[1:], a[2:9], a[:, ::-1], a.copy(), a + 1, a.view(np.int8), b.T):
        assert np.array_equal(dev.matmul(view, b.T), exact_matmul(view, b.T))


@pytest.mark.parametrize("start", [1, 4, 8, 16])
def test_a_view_is_used_in_place_only_if_it_starts_on_a_beat(hls, rng, start):
    whole, b = allocated(hls, random_matrix(rng, (9, 32))), random_matrix(rng, (32, 5))
    view = whole.ravel()[start : start + 8 * 32].reshape(8, 32)
    assert (hls.backend.buffers.in_place(view) is not None) == (start == 16)
    assert np.array_equal(hls.matmul(view, b), exact_matmul(view, b))


def test_out_may_be_part_of_an_allocated_array(dev, rng):
    a, b = random_matrix(rng, (4, 20)), random_matrix(rng, (20, 8))
    whole = dev.allocate((12, 8), np.int32)
    for rows in (slice(4, 8), slice(0, 12, 3)):
        whole[...] = -7
        expected = whole.copy()
        expected[rows] = exact_matmul(a, b)
        dev.matmul(a, b, out=whole[rows])
        assert np.array_equal(whole, expected)


def test_out_may_be_an_operand(dev, rng):
    a = allocated(dev, random_matrix(rng, (300, 300)))
    expected = exact_matmul(a, a, 15, np.uint8)
    dev.matmul(a, a, 15, out=a)
    assert np.array_equal(a, expected)


def test_in_place_arrays_larger_than_one_job(dev, rng, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_BYTES_PER_JOB", 1000)
    a, b = allocated(dev, random_matrix(rng, (70, 21))), random_matrix(rng, (21, 3))
    out = dev.allocate((70, 3), np.int8)
    dev.matmul(a, b, 12, out=out)
    assert np.array_equal(out, exact_matmul(a, b, 12, np.int8))


def test_arrays_outlive_later_calls_and_the_device(rng):
    a, b = random_matrix(rng, (9, 9)), random_matrix(rng, (9, 9))
    with pm.open("hls", "small") as dev:
        memory = dev.device.memory
        result, row = dev.matmul(a, b), dev.matmul(a, b, out=dev.allocate((9, 9), np.int32))[3]
        dev.matmul(b, a)
    with pytest.raises(pm.DeviceError, match="closed"):
        dev.matmul(a, b)
    del dev
    gc.collect()
    assert np.array_equal(result, exact_matmul(a, b))
    assert np.array_equal(row, result[3])
    assert memory.buffers == 1
    del row
    assert memory.buffers == 0


def test_a_missed_flush_or_invalidate_would_show(hls, rng, monkeypatch):
    for name in ("flush", "invalidate"):
        a, b = random_matrix(rng, (8, 8)), random_matrix(rng, (8, 8))
        hls.matmul(b, a)  # the same program, which is then in memory already
        with monkeypatch.context() as patch:
            patch.setattr(hls.device, name, lambda *_: None)
            assert not np.array_equal(hls.matmul(a, b), exact_matmul(a, b))


def test_a_cache_may_write_back_while_the_dma_reads(hls, rng, monkeypatch):
    """So the next job must be staged in another buffer."""
    monkeypatch.setattr(executable, "STAGED_BYTES", 1024)
    read_registers, runner = hls.device.read_registers, hls.backend.runner

    def evict_then_read(address, length):
        for buffer in runner._in_flight[1:-1]:  # all but the program and the output
            buffer.flush()
        return read_registers(address, length)

    monkeypatch.setattr(hls.device, "read_registers", evict_then_read)
    a, b = random_matrix(rng, (200, 16)), random_matrix(rng, (16, 2))
    assert np.array_equal(hls.matmul(a, b), exact_matmul(a, b))


def test_weights_are_sent_once_and_are_a_snapshot(dev, rng):
    a = random_matrix(rng, (3, 64))
    layers = [random_matrix(rng, (64, n), np.int8) for n in (48, 100)]
    weights = [dev.weights(b) for b in layers]
    expected = [exact_matmul(a, b) for b in layers]
    for b in layers:
        b[...] = 0
    dev.matmul(a, layers[0])  # a passing B finds room beside them
    for kept, product in zip(weights, expected, strict=True):
        assert np.array_equal(dev.matmul(a, kept), product)
        assert dev.last_run.transfers == 2


def test_evicted_weights_come_back(dev, rng):
    a = random_matrix(rng, (3, 96))
    layers = [random_matrix(rng, (96, n)) for n in (70, 20, 50, 160, 33)]
    weights = [dev.weights(b) for b in layers]
    for index in rng.integers(len(layers), size=20):
        assert np.array_equal(dev.matmul(a, weights[index]), exact_matmul(a, layers[index]))


def test_host_memory_is_the_result_and_a_bounded_pool(hls, rng, monkeypatch):
    monkeypatch.setattr(executable, "STAGED_BYTES", 1 << 16)
    a, b = random_matrix(rng, (64, 60_000)).T, random_matrix(rng, (64, 4))
    tracemalloc.start()
    result = hls.matmul(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(result, exact_matmul(a, b))
    assert peak < result.nbytes + (1 << 20)


def test_ten_thousand_mixed_calls_from_four_threads_leak_nothing(hls):
    def work(seed):
        rng = np.random.default_rng(seed)
        for call in range(2500):
            m, k, n = rng.integers(1, 24, 3)
            a, b = random_matrix(rng, (m, k)), random_matrix(rng, (k, n), np.int8)
            if call % 50 == 0:
                with pytest.raises(ValueError, match="cannot multiply"):
                    hls.matmul(a, np.zeros((k + 1, n)))
            left = allocated(hls, a) if call % 5 == 0 else a
            out = hls.allocate((m, n), np.int32) if call % 7 == 0 else None
            result = hls.matmul(left, hls.weights(b) if call % 3 == 0 else b, out=out)
            assert np.array_equal(result, exact_matmul(a, b))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    gc.collect()
    assert hls.device.memory.buffers <= 5
    hls.close()
    assert hls.device.memory.buffers == 0


def test_an_allocated_out_when_jobs_shrink_to_a_few_rows(hls, rng, monkeypatch):
    monkeypatch.setattr(executable, "STAGED_BYTES", 1024)
    a, b, out = random_matrix(rng, (40, 200)), random_matrix(rng, (200, 3)), hls.allocate((40, 3), np.int32)
    assert np.array_equal(hls.matmul(a, b, out=out), exact_matmul(a, b))


def test_another_threads_part_of_an_allocated_array_is_left_alone(hls, rng, monkeypatch):
    a, whole = random_matrix(rng, (8, 8)), hls.allocate((2, 8, 8), np.int32)
    finish = hls.backend.runner.finish
    monkeypatch.setattr(hls.backend.runner, "finish", lambda: (whole[1].fill(7), finish()))
    hls.matmul(a, a, out=whole[0])
    assert np.array_equal(whole, [exact_matmul(a, a), np.full((8, 8), 7)])


@pytest.mark.parametrize("shapes", [[(4096, 64), (64, 8)], [(64, 128, 128), (64, 128, 2)]])
def test_cache_upkeep_grows_no_faster_than_the_arrays(hls, rng, monkeypatch, shapes):
    monkeypatch.setattr(jobs, "MAX_BYTES_PER_JOB", 4096)
    a, b = (allocated(hls, random_matrix(rng, shape)) for shape in shapes)
    expected, memory, synced = exact_matmul(a, b), hls.device.memory, []
    for name in ("flush", "invalidate"):
        sync = getattr(memory, name)
        monkeypatch.setattr(
            memory, name, lambda at, sync=sync: (synced.append(memory._ddr[at].size), sync(at))
        )
    out = hls.matmul(a, b, out=hls.allocate(expected.shape, np.int32))
    assert np.array_equal(out, expected)
    assert sum(synced) < 4 * (a.nbytes + b.nbytes + out.nbytes)


def test_no_dirty_line_can_overwrite_a_result_in_place(hls, rng):
    a, out = random_matrix(rng, (8, 8)), allocated(hls, np.full((8, 8), -7, np.int32))
    assert np.array_equal(hls.matmul(a, a, out=out), exact_matmul(a, a))


@pytest.mark.parametrize("is_resident", [False, True])
def test_a_repeated_product_follows_every_change(dev, rng, is_resident):
    a, b = (allocated(dev, random_matrix(rng, shape)) for shape in [(32, 16), (16, 32)])
    right, out = dev.weights(b) if is_resident else b, dev.allocate((32, 32), np.int32)
    filling = random_matrix(rng, (256, dev.backend.engines.matmul_b_tiles))
    kept = []

    def check(shift=8):
        for _ in range(2):
            a[...], out[...] = random_matrix(rng, a.shape, a.dtype), 7
            assert dev.matmul(a, right, shift, out=out) is out
            assert np.array_equal(out, exact_matmul(a, b, shift)) and dev.last_run.starts == 1

    for change in (
        lambda: None,
        lambda: kept.append(dev.weights(filling)),
        lambda: setattr(a, "dtype", np.int8),
        dev.download,
        lambda: dev.matmul(filling.T, filling),
    ):
        change()
        check(), check(3)
        for weights in kept:
            assert np.array_equal(dev.matmul(filling.T[:2], weights), exact_matmul(filling.T[:2], filling))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        dev.matmul(a, right, 8, out=out)
    a.shape = 16, 32
    with pytest.raises(ValueError, match="cannot multiply"):
        dev.matmul(a, right, 8, out=out)


def test_a_repeated_product_is_not_planned_again_and_keeps_no_array_alive(hls, rng, monkeypatch):
    a, out = allocated(hls, random_matrix(rng, (16, 16))), hls.allocate((16, 16), np.int32)
    hls.matmul(a, a, out=out)
    monkeypatch.delattr(binder, "place")
    a[...] = random_matrix(rng, a.shape)
    assert np.array_equal(hls.matmul(a, a, out=out), exact_matmul(a, a))
    buffers = [weakref.ref(buffer_of(array)) for array in (a, out)]
    del a, out
    assert [buffer() for buffer in buffers] == [None, None]
