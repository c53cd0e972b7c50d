from functools import reduce
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.devices.network import prepared

from .conftest import new_ring

INTEGERS = [np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float32, np.float64]
OPERATIONS = {
    "sum": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "band": np.bitwise_and,
    "bor": np.bitwise_or,
    "bxor": np.bitwise_xor,
    "land": np.logical_and,
    "lor": np.logical_or,
    "lxor": np.logical_xor,
}


def integers(rng, shape, dtype):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def same(results, expected):
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        assert result.tobytes() == wanted.tobytes()


def check_every_collective(ring, rng, count, root, dtype=np.int32):
    size = ring.size
    each = list(integers(rng, (size, count), dtype))
    blocks = integers(rng, (size, size, count), dtype)
    prefixes = list(accumulate(each))
    ring.barrier()
    same(ring.bcast(each[root], root), [each[root]] * size)
    same([ring.reduce(each, root=root)], prefixes[-1:])
    same(ring.allreduce(each), prefixes[-1:] * size)
    same(ring.scan(each), prefixes)
    first, *others = ring.exscan(each)
    assert first is None
    same(others, prefixes[:-1])
    same([ring.gather(each, root)], [np.concatenate(each)])
    same(ring.scatter(np.concatenate(each), root), each)
    same(ring.allgather(each), [np.concatenate(each)] * size)
    same(ring.reduce_scatter(blocks.reshape(size, size * count)), list(blocks.sum(0, dtype)))
    same(ring.alltoall(blocks), list(blocks.swapaxes(0, 1)))
    dest = int(rng.integers(size))
    same([ring.send(each[root], root, dest)], [each[root]])


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("count", [0, 1, 64, 65, 3001])
def test_every_collective_around_the_short_limit_and_over_several_rounds(ring_of, rng, size, count):
    check_every_collective(ring_of(size), rng, count, root=count % size)


@pytest.mark.slow
def test_the_largest_ring(rng):
    with new_ring(32) as ring:
        check_every_collective(ring, rng, 32, root=31, dtype=np.int64)
        each = list(integers(rng, (32, 77), np.int64))
        same(ring.allreduce(each), [sum(each)] * 32)


@pytest.mark.exhaustive
@pytest.mark.parametrize("size", range(1, 33))
def test_every_ring_size(rng, size):
    with new_ring(size) as ring:
        for count in (0, 1, 65, 700):
            check_every_collective(ring, rng, count, root=int(rng.integers(size)))


def test_every_root_and_every_pair(ring_of, rng):
    ring = ring_of(4)
    for root in range(4):
        check_every_collective(ring, rng, 3, root)
        for dest in range(4):
            same([ring.send(np.arange(5) + dest, root, dest)], [np.arange(5) + dest])


@given(st.integers(1, 5), st.integers(0, 3000), st.sampled_from(["u1", "i2", "f2", "c16", "?", "S3"]))
def test_any_type_and_length_moves(ring_of, size, count, dtype):
    rng = np.random.default_rng(count)
    count //= np.dtype(dtype).itemsize
    blocks = rng.integers(0, 256, (size, size, count * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    same(ring_of(size).alltoall(blocks), list(blocks.swapaxes(0, 1)))


def test_positions_wrap_and_long_messages_go_in_pieces(ring_of, rng, monkeypatch):
    ring = ring_of(3)
    monkeypatch.setattr(prepared, "MAX_PACKET_BYTES", 3 * 4096)
    check_every_collective(ring, rng, 3333, root=1)
    monkeypatch.undo()
    data = integers(rng, 70_000, np.int64)
    same(ring.bcast(data), [data] * 3)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("op", OPERATIONS)
def test_integer_operations(ring_of, rng, op, dtype):
    for count in (31, 301):
        each = integers(rng, (3, count), dtype)
        each[rng.random(each.shape) < 0.3] = 0
        each[rng.random(each.shape) < 0.2] &= dtype(2**31 - 1)  # so that the upper halves tie
        each[rng.random(each.shape) < 0.1] <<= dtype(4 * each.itemsize)  # true in the upper half alone
        same(ring_of(3).allreduce(each, op), [reduce(OPERATIONS[op], each).astype(dtype)] * 3)


def awkward_floats(rng, count, dtype):
    """Pairs of special values, subnormals and near-cancellations, then random bits."""
    info = np.finfo(dtype)
    special = np.array([0, info.smallest_subnormal, info.tiny, 1, 1 + info.eps, info.max, np.inf], dtype)
    special = np.concatenate([special, -special, [np.nan]], dtype=dtype)
    bits = integers(rng, (3, 2, count), np.dtype(f"u{info.bits // 8}"))
    bits[1] &= ~(bits.dtype.type(2**info.nexp - 2) << bits.dtype.type(info.nmant))
    bits[2, 1] = bits[2, 0] ^ (bits[2, 1] & bits.dtype.type(2 ** (info.bits - 1) + 255))
    return np.concatenate([np.reshape(np.meshgrid(special, special), (2, -1)), *bits.view(dtype)], axis=1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["sum", "min", "max"])
def test_floats_follow_ieee(ring_of, rng, op, dtype):
    a, b = awkward_floats(rng, 2000, dtype)
    with np.errstate(all="ignore"):
        expected = OPERATIONS[op](a, b)
    zeros = (a == 0) & (b == 0)
    if op != "sum":
        is_negative = (np.logical_or if op == "min" else np.logical_and)(np.signbit(a), np.signbit(b))
        expected[zeros] = np.where(is_negative, -0.0, 0.0)[zeros]
    first, second = ring_of(2).allreduce([a, b], op)
    same([first], [second])
    numbers = ~np.isnan(expected)
    assert np.isnan(first[~numbers]).all()
    same([first[numbers]], [expected[numbers]])


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_sums_have_a_fixed_order(ring_of, rng, dtype):
    each = (rng.standard_normal((7, 2000)) * 10.0 ** rng.integers(-3, 4, (7, 2000))).astype(dtype)
    short = list(each[:, :32])
    same(ring_of(7).allreduce(short), [reduce(np.add, short)] * 7)
    same(ring_of(7).scan(each), list(accumulate(each)))

    results = ring_of(7).allreduce(each)
    same(results, results[:1] * 7)
    error = np.abs(results[0] - each.sum(0, np.longdouble))
    assert (error <= 7 * np.finfo(dtype).eps * np.abs(each).sum(0)).all()
    with new_ring(7, link="1g") as slow:
        slow.simulation.set_noise(0.05, 0.05)
        same(slow.allreduce(each), results)


def test_neighbours_exchange_blocks(ring_of, rng):
    for size in (2, 3):
        ring, blocks = ring_of(size), integers(rng, (size, 2, 1999), np.int32)
        arrived = ring.neighbor_alltoall(blocks)
        same(arrived, [np.stack([blocks[rank - 1, 1], blocks[(rank + 1) % size, 0]]) for rank in range(size)])


@pytest.mark.parametrize(("link", "dropped", "corrupted"), [("1g", 0.005, 0.005), ("10g", 0.15, 0.15)])
def test_lost_and_damaged_frames_change_no_result(rng, link, dropped, corrupted):
    with new_ring(4, link) as ring:
        ring.simulation.set_noise(dropped, corrupted, seed=1)
        for count in (1, 2000):
            check_every_collective(ring, rng, count, root=2)
        wires = [board.counts(port) for board in ring.simulation.boards for port in (0, 1)]
        with ring.simulation.apart():
            ports = [port for node in ring.nodes for port in node.link_counts()]
    assert sum(wire.dropped for wire in wires) and sum(wire.corrupted for wire in wires)
    assert sum(port["resends"] for port in ports) and sum(port["bad_frames"] for port in ports)
    assert not any(wire.underruns for wire in wires)


def test_shapes_and_strides(ring_of):
    ring = ring_of(2)
    same(ring.allreduce([1.5, 2.0]), [np.array(3.5)] * 2)
    same([ring.gather([1.5, 2.0])], [np.array([1.5, 2.0])])
    matrix = np.arange(24).reshape(4, 6)
    same(ring.allreduce([matrix.T, matrix.T[::-1]], "MAX"), [np.maximum(matrix.T, matrix.T[::-1])] * 2)
    same(ring.scatter(matrix[:, ::2], root=1), [matrix[:2, ::2], matrix[2:, ::2]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ring: ring.allreduce([1]), ValueError, "2 boards need one array each"),
        (lambda ring: ring.allreduce([[1], [1, 2]]), ValueError, r"rank 1 has int64 of shape \(2,\)"),
        (lambda ring: ring.allreduce([1, 2.0]), ValueError, "rank 1 has float64"),
        (lambda ring: ring.allreduce([1, 2], "mean"), ValueError, "unknown operation 'mean'"),
        (lambda ring: ring.allreduce([1.0, 2.0], "band"), TypeError, "band takes int32"),
        (lambda ring: ring.allreduce(np.ones(2, np.int8)), TypeError, "not int8"),
        (lambda ring: ring.allreduce(np.ones((2, 1), ">i4")), TypeError, "not >i4"),
        (lambda ring: ring.allreduce(np.ma.masked_equal([[1], [2]], 2)), ValueError, "masked"),
        (lambda ring: ring.allreduce(np.ma.masked_equal([1, 2], 2)), ValueError, "masked"),
        (lambda ring: ring.bcast(np.ma.masked_equal([1, 2], 2)), ValueError, "masked"),
        (lambda ring: ring.send(np.ma.masked_equal([1, 2], 2), 0, 1), ValueError, "masked"),
        (lambda ring: ring.scatter(np.ma.masked_equal([1, 2], 2)), ValueError, "masked"),
        (lambda ring: ring.bcast([None]), TypeError, "Python objects"),
        (lambda ring: ring.bcast([1], root=2), ValueError, "no rank 2"),
        (lambda ring: ring.send([1], 0, -1), ValueError, "no rank -1"),
        (lambda ring: ring.gather([1, 2], root=0.5), TypeError, "root must be a whole number"),
        (lambda ring: ring.scatter([1, 2, 3]), ValueError, "2 equal blocks"),
        (lambda _: pm.cluster(33), ValueError, "1 to 32 boards"),
        (lambda _: pm.cluster(2, config="kv260"), ValueError, "has no links"),
        (lambda _: pm.cluster(2, link="40g"), ValueError, "unknown link"),
        (lambda _: pm.cluster(2, device="fpga"), ValueError, "'rtl' or 'hls'"),
    ],
)
def test_bad_input_is_named_and_harms_nothing(ring_of, call, error, message):
    with pytest.raises(error, match=message):
        call(ring_of(2))
    assert ring_of(2).allreduce([1, 2]) == [3, 3]


def test_a_closed_ring_says_so():
    with new_ring(1) as ring:
        pass
    with pytest.raises(pm.DeviceError, match="closed"):
        ring.barrier()
