"""Writes mmul_engines.sv, the part of the RTL form's top that depends on the list of engines."""

from dataclasses import dataclass

from .config import Engines
from .engines import INPUT_STREAMS, Engine, engines_in
from .registers import BEAT_BYTES

Pins = dict[str, str]  # the net on each pin

_HEADER = """\
`default_nettype none

// Every engine of this configuration, each at its own index of the ports.
module mmul_engines #(
    parameter int N = mmul_pkg::ENGINES,
    parameter int BYTES = mmul_pkg::STREAM_BYTES
) (
    /* verilator lint_off UNUSEDSIGNAL */
    input  wire                                   clk,
    input  wire                                   clk_2x,
    input  wire                                   rst,
    input  wire  [                           7:0] opcode,
    input  wire  [32*mmul_pkg::JOB_ARG_WORDS-1:0] args,
    output logic [                         N-1:0] claims,
    input  wire  [                         N-1:0] start,
    output logic [                         N-1:0] planned,
    output logic [                         N-1:0] fits,
    output logic [                      96*N-1:0] lengths,
    output logic [                         N-1:0] done,
    output logic [                      64*N-1:0] results,
    input  wire  [                  24*BYTES-1:0] s_data,
    input  wire  [                       3*N-1:0] s_valid,
    output logic [                       3*N-1:0] s_ready,
    output logic [                 8*BYTES*N-1:0] m_data,
    output logic [                   BYTES*N-1:0] m_keep,
    output logic [                         N-1:0] m_last,
    output logic [                         N-1:0] m_valid,
    input  wire  [                         N-1:0] m_ready
    /* verilator lint_on UNUSEDSIGNAL */
);"""


def sv_engines(sizes: Engines) -> str:
    """The text of mmul_engines.sv."""
    lines = [_HEADER]
    for index, engine in enumerate(engines_in(sizes)):
        if engine.pipes:
            raise ValueError(
                f"the {engine.name} engine uses the pipes, which only the HLS form of the IP can"
            )
        needs_adapters = sizes.stream_bytes > BEAT_BYTES and not engine.wide
        lines += _Slot(engine, index, needs_adapters).lines()
    return "\n".join([*lines, "endmodule", "", "`default_nettype wire", ""])


@dataclass(frozen=True)
class _Wiring:
    """Some of an engine's pins, and the lines that must come before its instance for them."""

    pins: Pins
    lines: list[str]


@dataclass(frozen=True)
class _Slot:
    """An engine, at its index of the module's ports."""

    engine: Engine
    index: int
    needs_adapters: bool  # its beats are cut from the streams' wider words, and joined into them

    def lines(self) -> list[str]:
        lines = [""]
        pins: Pins = {}
        for part in [self._control(), *map(self._input, INPUT_STREAMS), self._output()]:
            lines += part.lines
            pins |= part.pins
        return [*lines, _instance(f"mmul_{self.engine.name}", self.engine.name, pins)]

    def _control(self) -> _Wiring:
        shared = ["clk", "rst", "opcode", "args"]
        if self.engine.wide:
            shared.append("clk_2x")
        pins = {pin: pin for pin in shared}
        pins |= {pin: f"{pin}[{self.index}]" for pin in ("start", "planned", "fits", "done")}
        pins["results"] = f"results[{64 * self.index}+:64]"
        claims = " || ".join(f"opcode == 8'(mmul_pkg::OP_{job.name.upper()})" for job in self.engine.jobs)
        return _Wiring(pins, [f"  assign claims[{self.index}] = {claims};"])

    def _input(self, stream: str) -> _Wiring:
        number = INPUT_STREAMS.index(stream)
        handshake = len(INPUT_STREAMS) * self.index + number
        length = f"lengths[{32 * handshake}+:32]"
        if stream not in self.engine.inputs:
            return _Wiring({}, [f"  assign {{{length}, s_ready[{handshake}]}} = '0;"])
        nets = {
            "data": f"s_data[8*BYTES*{number}+:8*BYTES]",
            "valid": f"s_valid[{handshake}]",
            "ready": f"s_ready[{handshake}]",
        }
        lines = []
        if self.needs_adapters:
            name = f"{self.engine.name}_{stream}"
            words = nets | {"keep": "{BYTES{1'b1}}", "last": "1'b0"}
            nets = {pin: f"{name}_{pin}" for pin in nets}
            beats = nets | {pin: f"unused_{name}_{pin}" for pin in ("keep", "last")}
            lines = [*_beat_wires(beats), self._adapter("mmul_narrow", name, source=words, sink=beats)]
        return _Wiring({f"{stream}_bytes": length} | _prefixed(stream, nets), lines)

    def _output(self) -> _Wiring:
        words = {
            "data": f"m_data[8*BYTES*{self.index}+:8*BYTES]",
            "keep": f"m_keep[BYTES*{self.index}+:BYTES]",
            **{pin: f"m_{pin}[{self.index}]" for pin in ("last", "valid", "ready")},
        }
        if not self.needs_adapters:
            return _Wiring(_prefixed("out", words), [])
        name = f"{self.engine.name}_out"
        beats = {pin: f"{name}_{pin}" for pin in words}
        lines = [*_beat_wires(beats), self._adapter("mmul_widen", name, source=beats, sink=words)]
        return _Wiring(_prefixed("out", beats), lines)

    def _adapter(self, module: str, name: str, source: Pins, sink: Pins) -> str:
        pins = {"clk": "clk", "rst": f"rst || start[{self.index}]"}
        return _instance(module, name, pins | _prefixed("s", source) | _prefixed("m", sink))


def _prefixed(prefix: str, pins: Pins) -> Pins:
    return {f"{prefix}_{pin}": net for pin, net in pins.items()}


def _beat_wires(pins: Pins) -> list[str]:
    """Declares the nets of a stream that is one beat wide."""
    ranges = {"data": f"[{8 * BEAT_BYTES - 1}:0] ", "keep": f"[{BEAT_BYTES - 1}:0] "}
    return [f"  wire {ranges.get(pin, '')}{net};" for pin, net in pins.items()]


def _instance(module: str, name: str, pins: Pins) -> str:
    connections = ",\n".join(f"      .{pin}({net})" for pin, net in pins.items())
    return f"  {module} {name} (\n{connections}\n  );"
