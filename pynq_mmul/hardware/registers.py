"""The IP's AXI-Lite registers, laid out as Vitis HLS lays out an `ap_ctrl_hs` block."""

from enum import IntEnum, IntFlag

BEAT_BYTES = 16
MAGIC = 0x4D4D554C  # "MMUL"
VERSION = 3  # raise it when a register, a job or the stream format changes

# About what one register read from Python takes on a board. The driver counts time in such polls.
POLL_CYCLES = 4096

OPCODE_MASK = 0xFF  # the IP ignores the other bits, where the driver leaves its mark
ADDRESS_BITS = 8
ARG_WORDS = 6
JOB_BEATS = 6  # of a job from the sequencer, which has room for more arguments than the registers
JOB_ARG_WORDS = 4 * JOB_BEATS - 1
RESULT_WORDS = 2

CONTROL = 0x00
INTERRUPT_GLOBAL = 0x04
INTERRUPT_ENABLE = 0x08
INTERRUPT_STATUS = 0x0C

# Vitis HLS reserves a word after each input, and a valid flag and two words after each output.
INPUT_STRIDE = 8
OUTPUT_STRIDE = 16

OPCODE = 0x10
ARGS = tuple(OPCODE + INPUT_STRIDE * (1 + word) for word in range(ARG_WORDS))
ERROR = 0x50
CYCLES = ERROR + OUTPUT_STRIDE
RESULTS = tuple(CYCLES + OUTPUT_STRIDE * (1 + word) for word in range(RESULT_WORDS))

# By the names of the HLS top function's arguments, in its order.
INPUTS = {"opcode": OPCODE} | {f"arg{word}": offset for word, offset in enumerate(ARGS)}
OUTPUTS = {"error": ERROR, "cycles": CYCLES} | {f"result{word}": at for word, at in enumerate(RESULTS)}


class Control(IntFlag):
    """Bits of CONTROL. Any read clears DONE and READY."""

    START = 1
    DONE = 2
    IDLE = 4
    READY = 8


class Error(IntEnum):
    """Values of ERROR. Codes from 16 up belong to the network block."""

    NONE = 0
    BAD_OPCODE = 1
    BAD_ARGUMENT = 2
    SHORT_PACKET = 3
    LONG_PACKET = 4
    BAD_KEEP = 5


ERROR_TEXT = {
    Error.BAD_OPCODE: "this bitstream has no engine for the job",
    Error.BAD_ARGUMENT: "the job's sizes are outside what this bitstream holds",
    Error.SHORT_PACKET: "the input packet ended early (TLAST came too soon)",
    Error.LONG_PACKET: "the input packet ran past its length (TLAST came late)",
    Error.BAD_KEEP: "the input packet had missing or extra bytes (wrong TKEEP)",
}
