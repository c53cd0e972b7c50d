"""What is particular to the OpenCL device: choosing, limits, timing and failures."""

import ctypes
import gc
import itertools
import mmap
import multiprocessing
import os
import subprocess
import sys
import weakref

import numpy as np
import pyopencl as cl
import pytest

import pynq_mmul as pm
from pynq_mmul.cli.main import main
from pynq_mmul.devices.opencl import backend, gpu_tilings, runtime
from pynq_mmul.devices.opencl.cpu_matmul import CPU_FAMILIES
from pynq_mmul.devices.opencl.operand import Operand
from pynq_mmul.devices.opencl.poisson import transfers
from pynq_mmul.devices.poisson.out_of_core import OutOfCoreHierarchy
from tests.reference import exact_matmul, random_matrix

from .checks import (
    PAIRINGS,
    check_multigrid,
    check_product,
    check_slab,
    check_sweeps,
    open_for_sweeps,
    ordinary_field,
    underflowing_field,
)
from .devices import DEVICE, FAMILIES, open_opencl

DOT_PRODUCTS = "".join(
    f"#define dot_4x8packed_{name}(a, b) (int)dot(convert_float4(as_{a}4(a)), convert_float4(as_{b}4(b)))\n"
    for name, a, b in [
        ("uu_uint", "uchar", "uchar"),
        ("us_int", "uchar", "char"),
        ("su_int", "char", "uchar"),
        ("ss_int", "char", "char"),
    ]
)


@pytest.fixture(scope="module")
def opencl():
    with pm.open("opencl") as device:
        yield device


def edit_sources(monkeypatch, edit):
    compiled = runtime.compiled
    monkeypatch.setattr(
        runtime, "compiled", lambda context, text, flags: compiled(context, edit(text), flags=flags)
    )


def test_the_fastest_kernel_is_chosen(opencl):
    assert opencl.description.endswith(f"{FAMILIES[0]} kernel")


def test_the_environment_can_choose_a_kernel(monkeypatch):
    monkeypatch.setenv("PYNQ_MMUL_OPENCL_KERNEL", "portable")
    assert pm.open("opencl").description.endswith("portable kernel")
    monkeypatch.setenv("PYNQ_MMUL_OPENCL_KERNEL", "abacus")
    with pytest.raises(ValueError, match=r"no 'abacus' kernel; choose from .*portable"):
        pm.open("opencl")


def test_bad_selectors():
    with pytest.raises(ValueError, match="opencl:gpu"):
        pm.open("opencl:fast")
    with pytest.raises(pm.DeviceError, match="there is no opencl:99; opencl:0 is"):
        pm.open("opencl:99")


def test_a_build_failure_shows_the_log(monkeypatch):
    edit_sources(monkeypatch, lambda text: text + "\nconstant int x = no_such_name;")
    with pytest.raises(pm.DeviceError, match=r"(?s)cannot build .*no_such_name"):
        open_opencl("portable")


def test_a_kernel_that_computes_wrongly_is_left_out(monkeypatch, capsys):
    monkeypatch.setattr(backend, "families", lambda device: ["vector", "portable"])
    edit_sources(monkeypatch, lambda text: text.replace("sums += as_lanes", "sums -= as_lanes"))
    assert open_opencl().description.endswith("portable kernel")
    assert "the vector kernel is left out" in capsys.readouterr().err


def test_the_dot_kernel_with_the_extension_spelled_out(monkeypatch, rng):
    monkeypatch.setattr(backend, "families", lambda device: ["dot"])
    edit_sources(monkeypatch, lambda text: DOT_PRODUCTS + text)
    device = open_opencl()
    for types in PAIRINGS:
        check_product(device, rng, (70, 131, 67), types)


def test_ptx_is_moved_to_hoppers_own_target():
    ptx = b".target sm_90, texmode_independent\n//sm_90a wgmma.fence.sync.aligned;\n// a comment"
    expected = b".target sm_90a, texmode_independent\nwgmma.fence.sync.aligned;\n// a comment"
    assert gpu_tilings.for_sm_90a(ptx) == expected


def test_only_small_or_skinny_row_major_products_go_unpacked():
    def unpacked(m, k, n, a_by_rows=True, b_by_rows=True, weights=False):
        a, b = Operand(None, m, k, False, a_by_rows), Operand(None, n, k, False, not b_by_rows, weights)
        return gpu_tilings.best_left_unpacked(a, b)

    assert unpacked(1023, 1024, 1024) and unpacked(65536, 4096, 64) and unpacked(128, 8192, 8192)
    assert not (unpacked(4096, 4096, 4096) or unpacked(64, 72, 64) or unpacked(64, 64, 72))
    for layout in ({"a_by_rows": False}, {"b_by_rows": False}, {"weights": True}):
        assert not unpacked(64, 64, 64, **layout)


@pytest.mark.parametrize(("family", "shares_memory"), [(FAMILIES[0], True), ("portable", False)])
def test_products_larger_than_the_device_are_tiled(monkeypatch, rng, family, shares_memory):
    room, sizes, buffer = 1 << 17, [], cl.Buffer

    def recording(*args, **options):
        made = buffer(*args, **options)
        sizes.append(made.size)
        return made

    monkeypatch.setattr(cl, "Buffer", recording)
    device = open_opencl(family, buffer_bytes=room, lasting_bytes=room, shares_memory=shares_memory)
    for shape in [(700, 300, 600), (5, 5000, 70), (3000, 100, 2), (2, 1, 70000), (70000, 1, 4)]:
        a, b = random_matrix(rng, shape[:2]), random_matrix(rng, shape[1:])
        for right in (b, device.weights(b)):
            np.testing.assert_array_equal(device.matmul(a, right), exact_matmul(a, b))
    assert max(sizes) <= room


def test_weights_stay_on_the_device_until_they_are_dropped(rng):
    device = open_opencl("portable", shares_memory=False)
    a, b = random_matrix(rng, (80, 90)), random_matrix(rng, (90, 100))
    free = device.backend.runtime.lasting_bytes
    device.matmul(a, b)
    assert device.last_run.transfers == 3
    weights = device.weights(b)
    device.matmul(a, weights)
    assert device.last_run.transfers == 2
    assert device.backend.runtime.lasting_bytes < free
    del weights
    gc.collect()
    assert device.backend.runtime.lasting_bytes == free


@pytest.mark.parametrize("shares_memory", [True, False])
def test_allocated_arrays_work_and_outlive_the_device(rng, shares_memory):
    with open_opencl("portable", shares_memory=shares_memory) as device:
        a, out = device.allocate((70, 80)), device.allocate((70, 90), np.int32)
        assert not a.any() and not out.any() and device.allocate((0, 3)).shape == (0, 3)
        a[...], b = random_matrix(rng, a.shape), random_matrix(rng, (80, 90))
        assert device.matmul(a, b, out=out) is out
    del device
    gc.collect()
    np.testing.assert_array_equal(out, exact_matmul(a, b))


def test_a_build_on_first_use_is_no_part_of_the_run(rng):
    device = open_opencl("portable")
    before = device.load_seconds
    check_product(device, rng, (64, 64, 64), (np.int8, np.int8))
    run = device.last_run
    assert device.load_seconds > before > 0
    assert 0 < run.kernel_seconds < run.seconds and run.transfers in (1, 3)


def test_a_cpu_that_takes_no_plain_pointers(rng):
    device = open_opencl(reads_any_host_memory=False)
    a, b = random_matrix(rng, (3, 70, 90)), random_matrix(rng, (3, 90, 100), np.int8)
    np.testing.assert_array_equal(device.matmul(a, b), exact_matmul(a, b))
    np.testing.assert_array_equal(device.matmul(a[0], device.weights(b[0])), exact_matmul(a[0], b[0]))


@pytest.mark.parametrize("cores", [1, 3, 64])
def test_any_number_of_workers_do_every_task(rng, cores):
    device = open_opencl(compute_units=cores)
    for shape_a, shape_b in ((700, 130), (130, 333)), ((2, 3000), (3000, 700)), ((901, 7, 5), (901, 5, 9)):
        a, b = random_matrix(rng, shape_a), random_matrix(rng, shape_b)
        expected = exact_matmul(a, b)
        np.testing.assert_array_equal(
            device.matmul(a, b, out=np.full(expected.shape, -1, np.int32)), expected
        )


@pytest.mark.parametrize("family", [name for name in FAMILIES if name in CPU_FAMILIES])
def test_no_read_or_write_passes_the_end_of_an_array(rng, family):
    def at_a_page_end(values):
        pages = np.frombuffer(mmap.mmap(-1, 4 * mmap.PAGESIZE), np.uint8)
        guard = pages[-mmap.PAGESIZE :].ctypes.data_as(ctypes.c_void_p)
        assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
        array = pages[: -mmap.PAGESIZE][-values.nbytes :].view(values.dtype).reshape(values.shape)
        array[...] = values
        return array

    device = open_opencl(family)
    for (m, k, n), types in itertools.product([(1, 1, 1), (7, 5, 3), (6, 67, 33), (13, 8, 65)], PAIRINGS):
        a, b = at_a_page_end(random_matrix(rng, (m, k), types[0])), random_matrix(rng, (k, n), types[1])
        for right in at_a_page_end(b), at_a_page_end(b.T).T:
            out = at_a_page_end(np.zeros((m, n), np.int32))
            np.testing.assert_array_equal(device.matmul(a, right, out=out), exact_matmul(a, b))


def test_work_groups_shrink_to_what_each_kernel_allows(monkeypatch, rng):
    sizes, launch = set(), runtime.Runtime.launch
    monkeypatch.setattr(runtime.Runtime, "largest_group", lambda *_: 100)
    monkeypatch.setattr(runtime.Runtime, "launch", lambda *words: (sizes.add(words[3]), launch(*words)))
    check_product(open_opencl("portable", max_group=1024), rng, (70, 131, 67))
    assert sizes == {64}


@pytest.mark.parametrize("confined", [False, True])
def test_pocls_threads_are_pinned_but_never_beyond_our_cores(confined):
    script = f"""
import os, pynq_mmul as pm
if {confined}:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
own, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
pm.open("opencl:cpu")
masks = [os.sched_getaffinity(int(task)) for task in set(os.listdir("/proc/self/task")) - before]
assert "POCL_AFFINITY" not in os.environ and os.sched_getaffinity(0) == own
assert masks and all(mask <= own for mask in masks)
assert len(own) < os.cpu_count() or all({{core}} in masks for core in own)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_grid_larger_than_the_device_goes_in_bands(rng):
    device = open_opencl(lasting_bytes=30_000)
    u, g = ordinary_field(rng, (150, 70)), ordinary_field(rng, (150, 70))
    assert isinstance(open_for_sweeps(device, u, g), OutOfCoreHierarchy)
    check_sweeps(device, u, g, [1, 2, 25])
    check_slab(device, rng, (30, 500), 4)
    check_sweeps(device, ordinary_field(rng, (4, 5000)), ordinary_field(rng, (4, 5000)), [3])
    with pytest.raises(ValueError, match="cannot hold 3 rows of 900 cells"):
        device.jacobi(np.zeros((900, 900)), 1.0, iterations=1)


def test_a_cards_grid_travels_in_batches_and_pieces(rng, monkeypatch):
    monkeypatch.setattr(transfers, "MAX_STAGED_BYTES", 4000)
    monkeypatch.setattr(transfers, "PIECE_CELLS", 300)
    device = open_opencl("portable", is_cpu=False)
    check_sweeps(device, ordinary_field(rng, (61, 30)), ordinary_field(rng, (61, 30)), [2])
    check_multigrid(device, rng, (61, 30), kinds=[0])


def test_multigrid_too_goes_in_bands(rng):
    device = open_opencl(lasting_bytes=24 * 26 * 70)
    check_multigrid(device, rng, (151, 70))
    assert device.last_run.transfers > 100
    with pytest.raises(ValueError, match="cannot hold 22 rows of 5,000 cells"):
        device.jacobi(np.zeros((4, 5000)), 1.0)


@pytest.mark.parametrize("family", [FAMILIES[0], "portable"])
def test_jacobi_on_a_device_that_ignores_the_flush_hint(monkeypatch, rng, family):
    compiled = runtime.compiled

    def without_hint(*source, flags=()):
        return compiled(*source, flags=[flag for flag in flags if flag != "-cl-denorms-are-zero"])

    monkeypatch.setattr(runtime, "compiled", without_hint)
    device = open_opencl(family)
    check_sweeps(device, underflowing_field(rng, (40, 70)), underflowing_field(rng, (40, 70)), [1, 9])
    assert not device.backend.poisson_engine().sweeps.hardware_flushes


def test_kernels_on_the_calling_thread_leave_its_subnormals_alone():
    script = """
import numpy as np, pynq_mmul as pm
pm.open("opencl").jacobi(np.ones((9, 9)), iterations=3)
assert (np.float32(2.0**-126) / np.float32(4)).view(np.uint32) == 1 << 21
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "POCL_DEVICES": "basic"}, check=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_instead_of_hanging(opencl):
    def child():
        with pytest.raises(pm.DeviceError, match="spawn"):
            opencl.matmul([[1]], [[1]])
        with pytest.raises(pm.DeviceError, match="spawn"):
            pm.open("opencl")

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_a_forked_child_does_not_collect_its_parents_devices():
    def child():
        gc.collect()
        assert dropped() is not None

    gc.disable()
    try:
        cycle = [pm.open("opencl")]
        cycle.append(cycle)
        dropped = weakref.ref(cycle[0])
        del cycle
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
    finally:
        gc.enable()
    process.join(60)
    assert process.exitcode == 0


def test_the_benchmarks_run_and_check_their_results(capsys):
    assert main(["bench", "opencl", "opencl-jacobi", "--quick"]) == 0
    report = capsys.readouterr().out
    assert all(
        text in report
        for text in ("101 x 77 x 123", "onnxruntime", "Bare PyOpenCL", "131 x 131", DEVICE.name)
    )


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    settings = {
        name: value for name, value in os.environ.items() if not name.endswith(("_CACHE", "_CACHE_DIR"))
    }
    settings["XDG_CACHE_HOME"] = str(tmp_path / "file")
    command = [sys.executable, "-c", "import pynq_mmul; pynq_mmul.open('opencl:cpu')"]
    assert (
        "set XDG_CACHE_HOME" in subprocess.run(command, env=settings, capture_output=True, text=True).stderr
    )
