from contextlib import closing

import numpy as np
import pytest

from pynq_mmul import DeviceError
from pynq_mmul.devices.fpga.program import Program
from pynq_mmul.devices.network import Call, RingError
from pynq_mmul.devices.network.packets import block_counts
from pynq_mmul.hardware.jobs.network import NET_COLLECTIVE, NET_HALO, Collective, Reduction
from pynq_mmul.hardware.layout import Job, JobFormat
from pynq_mmul.sim.faults import Fault

from .conftest import new_ring

INT32, FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)
SUM = Call(Collective.ALLREDUCE, 4, INT32)


@pytest.fixture
def ring():
    """Whatever a test does to it, the ring must work afterwards."""
    with new_ring(4) as ring:
        assert ring.allreduce(range(4)) == [6] * 4
        yield ring
        assert ring.allreduce(range(4)) == [6] * 4


def call_with_ones(node, call):
    blocks, _ = block_counts(call.kind, call.root, call.peer, node.rank, node.size)
    return node.collective(call, np.ones(blocks * call.count, call.dtype))


def errors_of(ring, programs):
    """What each rank's own driver would raise."""

    def caught(program):
        try:
            yield from program
        except RingError as error:
            return error

    with ring.operation():
        errors = ring.drive([caught(program) for program in programs])
    ring.join()
    return errors


@pytest.mark.parametrize(
    ("odd_one", "described"),
    [
        (Call(Collective.ALLREDUCE, 5, INT32), "allreduce of 20 bytes of int32 with sum"),
        (Call(Collective.ALLREDUCE, 5000, INT32), "allreduce of 20,000 bytes"),
        (Call(Collective.ALLREDUCE, 4, FLOAT32), "allreduce of 16 bytes of float32"),
        (Call(Collective.ALLREDUCE, 4, INT32, Reduction.MAX), "with max"),
        (Call(Collective.BCAST, 4, INT32, root=1), "bcast of 16 bytes at root 1"),
        (Call(Collective.BARRIER), "calls barrier"),
    ],
)
def test_a_rank_that_disagrees_is_named_to_all(ring, odd_one, described):
    errors = errors_of(
        ring, [call_with_ones(node, odd_one if node.rank == 2 else SUM) for node in ring.nodes]
    )
    for error in errors:
        assert "ranks 1 and 2 disagree" in str(error) or "ranks 2 and 3 disagree" in str(error)
    assert any(described in str(error) for error in errors)


def test_ranks_that_each_expect_the_other_to_broadcast(ring):
    calls = [Call(Collective.BCAST, 4, INT32, root=(rank + 2) % 4) for rank in range(4)]
    with pytest.raises(RingError, match="disagree"), ring.operation():
        ring.drive([call_with_ones(node, calls[node.rank]) for node in ring.nodes])


def test_a_cut_link_is_named(ring):
    ring.simulation.cut((1, 1))
    with pytest.raises(
        RingError, match=r"link from port (1 of rank 1 to port 0 of rank 2|0 of rank 2).* is cut"
    ):
        ring.allreduce(np.ones((4, 9000), np.int32))
    with pytest.raises(
        RingError, match="port 1 of rank 1 should go to port 0 of rank 2, but nothing answers"
    ):
        ring.barrier()
    ring.simulation.connect((1, 1), (2, 0))


def test_a_link_that_passes_only_heartbeats_is_named():
    with new_ring(2) as ring:
        ring.simulation.set_noise(longest_frame=500)
        with pytest.raises(RingError, match=r"the link from port .* damages so many frames"):
            ring.bcast(np.ones(5000))


def test_swapped_cables_are_named(ring):
    ring.simulation.connect((0, 1), (1, 1))
    ring.simulation.connect((1, 0), (2, 0))
    with pytest.raises(
        RingError, match="port 1 of rank 0 should go to port 0 of rank 1, but it goes to port 1 of"
    ):
        ring.join()
    ring.simulation.connect((0, 1), (1, 0))
    ring.simulation.connect((1, 1), (2, 0))


def test_a_rank_that_has_left_is_named(ring):
    programs = [node.leave() if node.rank == 3 else call_with_ones(node, SUM) for node in ring.nodes]
    for error in errors_of(ring, programs)[:3]:
        assert "hears nothing from rank 3" in str(error)


def test_a_rank_that_gives_up_is_named(ring):
    with ring.simulation.apart(), closing(call_with_ones(ring.nodes[3], SUM)) as begun:
        next(begun)
    for error in errors_of(ring, [call_with_ones(node, SUM) for node in ring.nodes]):
        assert error.rank == 3 and "rank 3" in str(error)


@pytest.mark.parametrize("fault", [Fault.EARLY_TLAST_IN, Fault.LATE_TLAST_IN, Fault.RECEIVE_SLAVE_ERROR])
def test_a_broken_dma_fails_the_collective_and_names_its_rank(fault):
    with new_ring(2) as ring:
        ring.simulation.boards[1].faults = fault
        with pytest.raises(RingError, match="rank 1"):
            ring.allreduce(np.ones((2, 9000), np.int32))
        ring.simulation.boards[1].faults = Fault.NONE
        assert ring.allreduce([1, 2]) == [3, 3]


def test_a_late_rank_is_waited_for_even_if_it_was_reset_meanwhile(ring, rng):
    data = rng.integers(0, 1000, (4, 30_000), np.int32)
    call = Call(Collective.ALLREDUCE, 30_000, INT32)

    def late(node):
        ring.simulation.run(10_000)
        node.backend.runner.reset()  # the neighbours' first frames have been acknowledged, and are now lost
        ring.simulation.run(150_000)  # longer than a link may be silent
        return (yield from node.collective(call, data[node.rank]))

    with ring.operation():
        results = ring.drive(
            [*(node.collective(call, data[node.rank]) for node in ring.nodes[:3]), late(ring.nodes[3])]
        )
    assert all(np.array_equal(result[0], data.sum(0)) for result in results)


def test_a_board_that_was_reset_between_collectives_carries_on(ring):
    for node in ring.nodes[1:3]:
        node.backend.runner.reset()
    assert ring.allreduce([1, 2, 3, 4]) == [10] * 4
    assert {node.session for node in ring.nodes} == {1}


def test_a_rank_that_never_comes_is_named_after_the_timeout(ring):
    ring.nodes[0].timeout = 0.01
    steps = ring.nodes[0].collective(Call(Collective.SEND, 4, INT32, root=1, peer=0))
    with pytest.raises(RingError, match=r"timed out.*waiting for rank 1"), ring.operation():
        list(steps)
    ring.join()


def test_ctrl_c_leaves_the_ring_usable(ring, monkeypatch):
    def interrupted(cycles, watched=()):
        type(ring.simulation).run(ring.simulation, 2000)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ring.simulation, "run", interrupted)
        ring.allreduce(np.ones((4, 50_000), np.int32))


@pytest.mark.parametrize(
    ("opcode", "words", "message"),
    [
        (3, [], "no engine"),
        (NET_COLLECTIVE.opcode, NET_COLLECTIVE.pack(chunk_words=0), "sizes"),
        (NET_COLLECTIVE.opcode, NET_COLLECTIVE.pack(chunk_words=737), "sizes"),
        (NET_COLLECTIVE.opcode, NET_COLLECTIVE.pack(chunk_words=1, kind=13), "sizes"),
        (NET_COLLECTIVE.opcode, NET_COLLECTIVE.pack(chunk_words=1, root=1), "sizes"),
        (NET_COLLECTIVE.opcode, NET_COLLECTIVE.pack(chunk_words=1, element=4, reduction=3), "sizes"),
        (NET_COLLECTIVE.opcode, NET_COLLECTIVE.pack(chunk_words=1, kind=4, length=8, block_words=1), "sizes"),
        (NET_HALO.opcode, NET_HALO.pack(session=1, halo_beats=1, in_beats=3, out_beats=1), "sizes"),
        (NET_HALO.opcode, NET_HALO.pack(session=1, opens=1, halo_beats=2, in_beats=3, out_beats=1), "sizes"),
    ],
)
def test_the_block_refuses_bad_jobs(opcode, words, message):
    with new_ring(1) as ring, pytest.raises(DeviceError, match=message):
        ring.nodes[0].backend.runner.run(
            Program().add(network=Job(JobFormat("bad", opcode, words=()), words))
        )
