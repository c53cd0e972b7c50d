"""Bugs that the tests must catch. scripts/plant_bugs.py plants them, one at a time."""

from typing import NamedTuple


class Bug(NamedTuple):
    name: str
    file: str
    right: str  # text that stands once in the file
    wrong: str
    tests: str


MATMUL, COMMON, DRIVER = "rtl/matmul/mmul_", "rtl/common/mmul_", "pynq_mmul/devices/fpga/"
STREAMS, REGISTERS = "tests/ip/test_matmul_streams.py", "tests/ip/test_registers.py"
LAYER_STREAMS = "tests/ip/test_layer_streams.py::test_layer_streams"
WIDE_LAYER_STREAMS = f"{LAYER_STREAMS}_with_wide_words_and_two_clocks"
HLS_TEST_BENCH = "tests/ip/test_hls_test_bench.py -k small"
JACOBI, GRIDS, ANSWERS = (
    "rtl/jacobi/mmul_jacobi_",
    "tests/devices/fpga/test_jacobi.py",
    "tests/poisson/test_multigrid.py tests/poisson/test_estimate.py",
)
JACOBI_STREAMS, MULTIGRID = "tests/ip/test_jacobi_streams.py", "tests/ip/test_multigrid_streams.py"
FPGA = "tests/devices/fpga"
BUFFERS, FAULTS, PROGRAMS, SHAPES = (
    f"{FPGA}/test_{name}.py" for name in ("buffers", "faults", "programs", "products")
)
LAYERS = "tests/graph tests/operations/test_epilogue.py"
SEQUENCER = "rtl/sequencer/mmul_sequencer_"
GRAPHS, WEIGHTS = DRIVER + "matmul/", DRIVER + "matmul/weight_store.py"
HLS = "tests/devices/fpga/test_products.py tests/ip/test_hls_test_bench.py"
NETWORK, SPREAD, RANKS = (
    "pynq_mmul/devices/network/",
    "tests/distributed/test_spread.py",
    "tests/mpi/test_ranks.py",
)

# fmt: off
BUGS = [
    Bug("TREADY ignored", "rtl/mmul_top.sv", ".m_ready(out_stream_TREADY)", ".m_ready(1'b1)", STREAMS),
    Bug("done before the last beat leaves", "rtl/mmul_top.sv",
        " && m_valid == '0 && !out_valid;", ";", STREAMS),
    Bug("wrong carry between DSP lanes", MATMUL + "matmul_cell.sv",
        "{12'd0, biased, 17'd0, biased, 17'd0}", "{12'd0, biased, 17'd0, 1'b0, 17'd0}", STREAMS),
    Bug("the image's ring overrun", MATMUL + "matmul_image.sv",
        "has_room <= excess[POSITION_BITS-1];", "has_room <= 1'b1;", STREAMS),
    Bug("the ring of sums overrun", MATMUL + "matmul_tiles.sv",
        "<= mmul_pkg::MATMUL_SUM_WORDS &&", "<= 2 * mmul_pkg::MATMUL_SUM_WORDS &&", f"{STREAMS} {LAYERS}"),
    Bug("output queue overrun", MATMUL + "matmul_output.sv",
        "FIFO_DEPTH - IN_FLIGHT;", "FIFO_DEPTH - 16;", STREAMS),
    Bug("rows miscounted at full rate", MATMUL + "row_reader.sv", "{23'd1, row_ended}", "24'd2", STREAMS),
    Bug("a block of one pixel never ends", MATMUL + "matmul_sums.sv", "pixel == '0,", "1'b0,", STREAMS),
    Bug("a program goes on after an error", SEQUENCER + "dispatch.sv",
        "!stopped && !failed", "!stopped", PROGRAMS),
    Bug("padding loses its sign", MATMUL + "matmul_image.sv", "is_signed && padding_byte[7]", "1'b0", LAYERS),
    Bug("ties round up", MATMUL + "matmul_scaler.sv", " && (shifted[1] || g_stage[3].sticky)", "", LAYERS),
    Bug("the fast clock's halves swapped", MATMUL + "matmul_feeder.sv",
        "toggle != seen", "toggle == seen", "tests/ip/test_clock_crossing.py"),
    Bug("spread pieces share a bank", MATMUL + "matmul_image.sv",
        "((step_bit << LOW) - step_bit) | ", "", LAYER_STREAMS),
    Bug("a word's pieces are written unturned", MATMUL + "matmul_image.sv",
        "(i^32'(first_banks[LOW*i+:LOW]))", "i", WIDE_LAYER_STREAMS),
    Bug("a diagonal keeps the rest of its tile", MATMUL + "matmul_weights.sv",
        "is_zero || is_diagonal", "is_zero", LAYER_STREAMS),
    Bug("an odd row gives a pixel too many", MATMUL + "matmul_drain.sv",
        "pairs && !(job.odd_width && next_at_row_end)", "pairs", WIDE_LAYER_STREAMS),
    Bug("a pair's second pixel is not swapped", MATMUL + "matmul_drain.sv",
        "is_second ? 2'(SWAPPED) : 2'd0", "2'd0", WIDE_LAYER_STREAMS),
    Bug("a pool goes on into the next image", MATMUL + "matmul_pixels.sv",
        "at_first_block <= ends_image", "at_first_block <= 1'b0", LAYER_STREAMS),
    Bug("a pool's blocks all claim room", MATMUL + "matmul_tiles.sv",
        "begins && block.ends_sums", "begins", LAYER_STREAMS),
    Bug("a factor's zero point loses its sign", MATMUL + "matmul_output.sv",
        "job.a_signed && job.padding_byte[7]", "1'b0", LAYER_STREAMS),
    Bug("a product takes the next word's scale", MATMUL + "matmul_output.sv",
        "job.multiplies_side ? product_word : word", "word", LAYER_STREAMS),
    Bug("the scale follows the sign before the bias", MATMUL + "matmul_lane.sv",
        "&& biased[32]", "&& total[31]", LAYER_STREAMS),
    Bug("HLS spread pieces share a bank", "hls/matmul_windows.cpp",
        "const Banks banks(plan.piece_step);", "const Banks banks(1);", HLS_TEST_BENCH),
    Bug("HLS pools keep only the last row", "hls/matmul_windows.cpp",
        "block.starts_sums = block.ends_sums;", "", HLS_TEST_BENCH),
    Bug("HLS has no negative scales", "hls/matmul_results.cpp", "word | 1", "word", HLS_TEST_BENCH),
    Bug("HLS factors keep their zero point", "hls/matmul_results.cpp",
        " - widened(job.padding_byte, job.a_signed)", "", HLS_TEST_BENCH),
    Bug("a burst may end one beat outside", SEQUENCER + "buffers.sv",
        "last_beat} < beats", "last_beat} <= beats", PROGRAMS),
    Bug("read-only buffers are written", SEQUENCER + "buffers.sv",
        " && (writable || !writing)", "", PROGRAMS),
    Bug("a step overtakes the writes before it", SEQUENCER + "dispatch.sv",
        "fence && writes_quiet", "fence", PROGRAMS),
    Bug("long packet not discarded", COMMON + "packet_guard.sv",
        "discarding <= passing && !s_last && final_word;", "discarding <= 1'b0;", STREAMS),
    Bug("write strobes ignored", COMMON + "control.sv", " && s_axi_control_WSTRB[lane])", ")", REGISTERS),
    Bug("Jacobi keeps a subnormal quarter", JACOBI + "pkg.sv", "8'd3;", "8'd2;", GRIDS),
    Bug("weights round halves up", JACOBI + "weigh.sv", " && {full2[7], full2[5:0]} != '0", "", GRIDS),
    Bug("tiny coarse values are interpolated", JACOBI + "interpolate.sv",
        "< mmul_jacobi_pkg::MIN_WEIGHED", "< 8'd3", GRIDS),
    Bug("u overtaken in its FIFO", "rtl/jacobi/mmul_jacobi.sv",
        "(WEIGHTED + 1) * ROW_BEATS", "ROW_BEATS", GRIDS),
    Bug("multigrid does not wait for g", JACOBI + "feed.sv",
        " && (!multigrid || weight_valid)", "", MULTIGRID),
    Bug("Jacobi's output overrun", "rtl/jacobi/mmul_jacobi.sv",
        "STAGES + 14;", "STAGES + 2;", JACOBI_STREAMS),
    Bug("HLS starts a fixed cell", "hls/jacobi_feed.cpp",
        "is_mark(cells.g.at[lane]) ? 0 : start", "start", GRIDS),
    Bug("a strip's halo is too narrow", DRIVER + "poisson/multigrid_jobs.py",
        "halo=count + 1", "halo=count", GRIDS),
    Bug("rounding errors are trusted to cancel", "pynq_mmul/poisson/estimate.py",
        "2 * size + 2 * gain * min(-g.low, g.high)", "2 * size", ANSWERS),
    Bug("the first correction is trusted", "pynq_mmul/poisson/estimate.py",
        "if _are_halving(changes, NOISE * size):", "if True:", ANSWERS),
    Bug("the error is underestimated", "pynq_mmul/poisson/estimate.py",
        "return changes[-1]", "return changes[-1] / 8", ANSWERS),
    Bug("the float64 residual is rounded", "pynq_mmul/poisson/refinement.py",
        "ALIGNER = 6.0", "ALIGNER = 0.0", ANSWERS),
    Bug("an edge absorbs no residual", "pynq_mmul/poisson/coarsening.py",
        "if rows % 2:", "if False:", ANSWERS),
    Bug("HLS lanes unbiased", "hls/matmul_multiply.cpp",
        "job.a_signed || job.b_signed", "job.a_signed && job.b_signed", HLS),
    Bug("HLS ties round up", "hls/matmul_results.cpp",
        " && (halves[1] || (doubled & below_half) != 0)", "", LAYERS),
    Bug("HLS ignores TKEEP", "hls/packet.h", "fault = ERROR_BAD_KEEP;", "fault = ERROR_NONE;", HLS),
    Bug("HLS saturates to -127", "hls/matmul_results.cpp", "-128 : 0", "-127 : 0", HLS),
    Bug("HLS takes a B that does not fit", "hls/matmul.cpp",
        "plain.b_base + k_tiles * n_tiles", "k_tiles * n_tiles", HLS),
    Bug("dropped flush of arrays in place", GRAPHS + "schedule.py",
        "buffer().flush()  #", "pass  #", BUFFERS),
    Bug("staging buffers start dirty", DRIVER + "buffers.py", ".flush()  # or its zeros", "  #", BUFFERS),
    Bug("dropped invalidate", GRAPHS + "launch.py", "buffer.invalidate()", "pass", BUFFERS),
    Bug("one staging buffer for two programs", GRAPHS + "scheduler.py", " {turn % 2}", "", SHAPES),
    Bug("a repeat after the weights have moved", WEIGHTS, "victim.start = None", "pass", BUFFERS),
    Bug("a repeat on other arrays", GRAPHS + "executable.py", " or last() is not argument", "", BUFFERS),
    Bug("a slot is not run again after a reset", GRAPHS + "slot.py", "self.start()\n", "break\n", LAYERS),
    Bug("weights trusted after a reset", WEIGHTS, "self._sound_at != resets", "self._sound_at is None", FPGA),
    Bug("weights trusted after Ctrl-C", WEIGHTS, "        self._sound_at = None\n", "", FAULTS),
    Bug("weights overlap", WEIGHTS, "% self.tiles >= tiles", "% self.tiles >= tiles - 1", FPGA),
    Bug("prefetching overwrites a layer in use", GRAPHS + "planner/ring.py",
        "min(wanted, room)", "wanted", LAYERS),
    Bug("B loads before it is computed", GRAPHS + "planner/ring.py",
        "earliest_step=earliest", "earliest_step=0", LAYERS),
    Bug("live tensors share memory", GRAPHS + "planner/place.py",
        "range(first, index + 1)", "range(first, index)", LAYERS),
    Bug("A's padding is not zeroed", GRAPHS + "launch.py", "self.zeroed[...] = 0", "pass", SHAPES),
    Bug("a folded image is padded with zeros", DRIVER + "matmul/folding.py",
        "values=self.zero_point", "values=0", LAYERS),
    Bug("unaligned view sent in place", DRIVER + "buffers.py",
        "(array) % BEAT_BYTES", "(array) % 4", BUFFERS),
    Bug("strided view sent in place", DRIVER + "buffers.py",
        "not array.flags.c_contiguous", "False", FPGA),
    Bug("IP not reset", DRIVER + "cells.py", "self._reset_line.write(0, 1)", "pass", FPGA),
    Bug("another driver's job unnoticed", DRIVER + "runner.py",
        "or not self._cells.is_marked()", "", FPGA),
    Bug("partial sums in 32 bits", "pynq_mmul/devices/host_product.py",
        ".shape, np.int64)", ".shape, np.int32)", FPGA),
    Bug("no lock", "pynq_mmul/support/locks.py",
        "self._threads = thread_lock()", "self._threads = threading.Semaphore(99)", FPGA),
    Bug("ring: output not held while the pipes open", "rtl/net/mmul_net.sv",
        "out_allowed && !diverting && !preparing", "out_allowed && !diverting", "tests/ip/net"),
    Bug("ring: a strip's rows go backwards", "rtl/net/mmul_net_halo.sv",
        "strips ? block_end + ~after : base + after", "base + after", SPREAD),
    Bug("ring: two strips are enough", NETWORK + "halo.py", "MIN_STRIPS = 3", "MIN_STRIPS = 2", SPREAD),
    Bug("ring: last rows sent from the pass before", NETWORK + "halo.py",
        "self._send_last_rows(program, target,", "self._send_last_rows(program, source,", SPREAD),
    Bug("ring: a later program reuses the first", NETWORK + "halo.py",
        "arrangement, self._halos_are_loaded", "arrangement", SPREAD),
    Bug("ring: a reply is not invalidated", NETWORK + "prepared.py",
        "self._buffer.invalidate()", "pass", "tests/distributed/test_collectives.py"),
    Bug("ring: padded blocks taken as in order", NETWORK + "packets.py",
        " and self.length % NET_WORD_BYTES == 0", "", "tests/distributed/test_collectives.py"),
    Bug("ring: communicators not told apart", NETWORK + "faults.py", " | context % 256", "", RANKS),
    Bug("ring: a line's ends get halos", "pynq_mmul/mpi/collectives.py",
        "is_periodic or self._rank % length != end", "True", RANKS),
    Bug("ring: any thread uses a shared ring", "pynq_mmul/distributed/board.py",
        "self.contexts <= 1 or self.is_own_thread()", "True", "tests/mpi/test_side_by_side.py"),
    Bug("ring: a strided array taken as contiguous", "pynq_mmul/mpi/messages.py",
        "and source.flags.c_contiguous", "", RANKS),
]
# fmt: on
