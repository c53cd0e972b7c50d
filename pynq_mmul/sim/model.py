"""What the native models of both forms share: the board's C++, the compiler and its flags."""

from ..hardware import design
from ..hardware.config import Config
from ..hardware.jobs.program import SEQUENCER_QUIET
from ..hardware.registers import POLL_CYCLES, Control
from ..hardware.sources import Sources, read_sources
from ..support.cache import find_program
from ..support.paths import PACKAGE
from .faults import Fault

NATIVE = PACKAGE / "sim" / "native"
LIBRARY = "board.so"
CXX_FLAGS = ["-std=c++17", "-fPIC", "-fvisibility=hidden"]

# The assumed timing of memory. docs/architecture.md gives the reasons.
MEMORY_LATENCY = 50
MEMORY_STALL_PERIOD = 10
MEMORY_BURSTS = 8  # under way on one port, each way (UG1085)
MEMORY_SHORTEST_RUN = 64  # bytes; a shorter one costs as much
DDR_BYTES_PER_CYCLE = 51


def compiler() -> list[str]:
    return find_program("c++", "the simulated board needs a C++ compiler, such as the g++ package", "CXX")


def board_sources(config: Config, *names: str) -> Sources:
    """The board's own C++, its generated settings, and the further native files that are named."""
    settings = {
        "IP_ADDRESS": design.IP.address,
        "DMA_ADDRESS": design.DMA.address,
        "RESET_ADDRESS": design.RESET.address,
        "NETWORK_ADDRESS": design.NETWORK.address,
        "SEQUENCER_ADDRESS": design.SEQUENCER.address,
        "ADDRESS_RANGE": design.ADDRESS_RANGE,
        "HAS_NETWORK": config.engines.links > 0,
        "CONTROL_IDLE": Control.IDLE,
        "DMA_LENGTH_BITS": design.DMA_SETTINGS["c_sg_length_width"],
        "SEQUENCER_QUIET": SEQUENCER_QUIET,
        "STREAM_BYTES": config.engines.stream_bytes,
        "HAS_DOUBLED_CLOCK": config.engines.matmul_pumps == 2,
        "MEMORY_PORTS": config.engines.memory_ports,
        "MEMORY_LATENCY": MEMORY_LATENCY,
        "MEMORY_STALL_PERIOD": MEMORY_STALL_PERIOD,
        "MEMORY_BURSTS": MEMORY_BURSTS,
        "MEMORY_SHORTEST_RUN": MEMORY_SHORTEST_RUN,
        "DDR_BYTES_PER_CYCLE": DDR_BYTES_PER_CYCLE,
        "POLL_CYCLES": POLL_CYCLES,
        "CLOCK_PERIOD_PS": round(1e6 / config.clock_mhz),
    } | {f"FAULT_{name}": fault for name, fault in Fault.__members__.items()}
    header = "#pragma once\n#include <cstdint>\n" + "".join(
        f"constexpr uint32_t {name} = {int(value)}u;\n" for name, value in settings.items()
    )
    own = ["ip.h", "memory.h", "waveform.h", "dma.h", "dma.cpp", "board.h", "board.cpp"]
    return {"board_config.h": header} | read_sources([NATIVE / name for name in [*own, *names]])
