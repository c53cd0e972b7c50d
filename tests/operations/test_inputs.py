"""What `matmul` accepts and refuses, on any device."""

import subprocess
import sys

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.support import arguments
from tests.hdl import ROOT


@pytest.fixture(scope="module")
def dev():
    return pm.open("numpy")


@pytest.mark.parametrize(
    "a",
    [
        [[-3, 4]],
        ((-3.0, 4.0),),
        np.array([[-3, 4]], ">i8"),
        np.array([[-3, 4]], np.float16),
        np.array([[-3, 4]], object),
        np.ma.array([[-3, 4]]),
    ],
)
def test_values_that_fit_8_bits_are_accepted(dev, a):
    assert dev.matmul(a, [[200], [True]], shift=3).tolist() == [[(-600 + 4) // 8]]


def test_two_vectors_give_a_scalar():
    result = pm.matmul([16, 16], [16, 17], device="numpy")
    assert (type(result), result) == (np.int32, 2)


@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        ([[1, 256]], ValueError, r"A\[0, 1\]: 256 does not fit 8 bits"),
        ([[1, 2], [-129, 0]], ValueError, r"A\[1, 0\]: -129 does not fit"),
        ([[1, 2**70]], ValueError, r"A\[0, 1\]: .* does not fit"),
        ([[1, 10**400]], ValueError, "too large"),
        (np.array([[1, np.complex64(1j)]], object), TypeError, "real numbers"),
        ({1: 2}, TypeError, "not dict"),
        ([[1, np.nan]], ValueError, "nan does not fit"),
        ([[1, 2.5]], ValueError, "2.5 is not a whole number"),
        ([[-1, 200]], ValueError, "200 needs uint8, but -1"),
        ([[1, 2], [3]], ValueError, "not rectangular"),
        ([[1, 2, 3]], ValueError, r"shape \(1, 3\) by B of shape \(2, 2\)"),
        (7, ValueError, "single number"),
        (np.ma.array([[1, 2]], mask=[[0, 1]]), ValueError, "masked"),
        ([["1", "2"]], TypeError, "real numbers"),
        ([[1j, 2]], TypeError, "real numbers"),
        (None, TypeError, "real numbers"),
        (np.broadcast_to(np.int64(1), (2**45, 2)), ValueError, "GiB"),
    ],
)
def test_bad_operands(dev, a, error, message):
    with pytest.raises(error, match=message):
        dev.matmul(a, np.ones((2, 2)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shift": -1}, ValueError, "from 0 to 31"),
        ({"shift": 32}, ValueError, "from 0 to 31"),
        ({"shift": 1.5}, TypeError, "integer"),
        ({"dtype": np.int16}, TypeError, "int32, uint8 or int8"),
        ({"out": [[0]]}, TypeError, "NumPy array"),
        ({"out": np.zeros((1, 2), np.int32)}, ValueError, "shape"),
        ({"out": np.zeros((1, 1))}, TypeError, "not float64"),
        ({"out": np.zeros((1, 1), np.int8), "dtype": np.uint8}, TypeError, "but the result is uint8"),
        ({"out": np.broadcast_to(np.int32(0), (1, 1))}, ValueError, "read-only"),
    ],
)
def test_bad_options(dev, options, error, message):
    with pytest.raises(error, match=message):
        dev.matmul([[1]], [[1]], **options)


def test_a_result_that_no_memory_holds_is_refused_at_once(dev):
    column = np.zeros((10**7, 1), np.uint8)
    with pytest.raises(ValueError, match=r"the result .* GiB"):
        dev.matmul(column, column.T)


def test_unknown_names_list_the_choices():
    with pytest.raises(ValueError, match="choose one of c, opencl, fpga, numpy, hls, rtl"):
        pm.open("cuda")
    with pytest.raises(ValueError, match=r"choose one of .*kv260"):
        pm.open("hls", "pynq-z2")


def test_a_device_that_cannot_run_is_never_swapped_for_another():
    with pytest.raises(pm.DeviceError, match="Kria"):
        pm.open("fpga")


def test_importing_loads_no_device_library():
    code = "import sys, pynq_mmul as pm; pm.open; print({'pynq', 'pyopencl', 'mpi4py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT) == "set()\n"


def test_a_masked_out_shows_the_result(dev):
    assert dev.matmul([[16]], [[32]], out=np.ma.masked_all((1, 1), np.int32)).tolist() == [[2]]


def test_the_memory_limit_counts_working_copies(dev, monkeypatch):
    square = np.eye(100, dtype=np.float32)
    monkeypatch.setattr(arguments, "HOST_MEMORY_BYTES", 5 * square.nbytes // 2)
    for job in (lambda: dev.jacobi(square), lambda: dev.solve(square, square[0])):
        with pytest.raises(ValueError, match="this machine has"):
            job()


def test_shapes_that_allocate_takes(dev):
    assert [dev.allocate(shape).shape for shape in (np.array([2, 3]), np.int64(4))] == [(2, 3), (4,)]
    with pytest.raises(TypeError, match="a shape is"):
        dev.allocate((2.5, 3))
