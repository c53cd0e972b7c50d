"""Writes mmul_engines.h, the part of the HLS form's top that depends on the list of engines."""

from typing import NamedTuple

from .codegen import camel_case
from .config import Engines
from .engines import INPUT_STREAMS, Engine, engines_in

_PORTS = (*INPUT_STREAMS, "out")


class _Parameter(NamedTuple):
    """Of the dataflow region."""

    declaration: str
    argument: str  # what `run_engines` passes for it


def cpp_engines(sizes: Engines) -> str:
    """The text of mmul_engines.h: each engine's plan for a job, and the one dataflow region for them all."""
    engines = engines_in(sizes)
    sections = [
        ["#pragma once", '#include "packet.h"', *(f'#include "{engine.name}.h"' for engine in engines)],
        ["namespace mmul {"],
        _plans_struct(engines),
        _plan_job(engines),
        _engines_dataflow(engines),
        _run_engines(engines),
        ["}  // namespace mmul"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _plans_struct(engines: list[Engine]) -> list[str]:
    return [
        "// The plans of the engines that have no part in a job are empty.",
        "struct Plans {",
        *(f"  {_plan_declaration(engine)};" for engine in engines),
        "};",
    ]


def _plan_job(engines: list[Engine]) -> list[str]:
    """The function that finds the engine for an opcode, and asks it for the lengths of the job's packets."""
    lines = [
        "inline Packets plan_job(uint32_t opcode, const Args &args, Plans &plans) {",
        "  Packets packets = {};",
        "  plans = Plans();",
        "  packets.error = ERROR_BAD_OPCODE;",
    ]
    for index, engine in enumerate(engines):
        claims = " || ".join(f"opcode == OP_{job.name.upper()}" for job in engine.jobs)
        lines.append(f"  if ({claims}) {{")
        lines.append(f"    packets = plan_{engine.name}(opcode, args, plans.{engine.name});")
        lines.append(f"    packets.engine = {index};")
        for stream in engine.inputs:
            lines.append(f"    packets.{stream}_reader = {_readers(engines, stream).index(engine)};")
        lines.append("  }")
    return [*lines, "  return packets;", "}"]


def _engines_dataflow(engines: list[Engine]) -> list[str]:
    """The region: a process that reads each input, every engine, and one that writes, joined by FIFOs."""
    declarations = ",\n    ".join(parameter.declaration for parameter in _parameters(engines))
    lines = [f"inline void engines_dataflow({declarations} PIPE_PARAMETERS) {{", "#pragma HLS DATAFLOW"]
    reader_counts = {stream: len(_readers(engines, stream)) for stream in _used_inputs(engines)}
    for stream, count in reader_counts.items():
        lines += _fifos(stream, count)
    lines += _fifos("out", len(engines))
    for stream, count in reader_counts.items():
        arguments = ", ".join(f"{stream}_{what}" for what in ("port", "length", "reader", "words", "error"))
        lines.append(f"  read_packet<{count}>({arguments});")
    lines += [_engine_call(engines, engine) for engine in engines]
    return [*lines, f"  write_packet<{len(engines)}>(out_words, engine, out_length, out_port);", "}"]


def _fifos(stream: str, count: int) -> list[str]:
    return [
        f"  Words {stream}_words[{count}];",
        f"#pragma HLS STREAM variable={stream}_words depth=16",
        f"#pragma HLS BIND_STORAGE variable={stream}_words type=fifo impl=srl",
    ]


def _engine_call(engines: list[Engine], engine: Engine) -> str:
    inputs = [f"{stream}_words[{_readers(engines, stream).index(engine)}]" for stream in engine.inputs]
    arguments = [engine.name, *inputs, f"out_words[{engines.index(engine)}]", f"{engine.name}_results"]
    pipes = " PIPE_ARGUMENTS" if engine.pipes else ""
    return f"  run_{engine.name}({', '.join(arguments)}{pipes});"


def _run_engines(engines: list[Engine]) -> list[str]:
    """The function that runs the region. It gives the first error and the chosen engine's results."""
    ports = ", ".join(f"Port &{stream}" for stream in _PORTS)
    errors = [f"{stream}_error" for stream in _used_inputs(engines)]
    results = [f"{engine.name}_results" for engine in engines]
    arguments = ", ".join(parameter.argument for parameter in _parameters(engines))
    return [
        f"inline Status run_engines({ports}, const Plans &plans, const Packets &packets PIPE_PARAMETERS) {{",
        f"  uint32_t {', '.join(errors)};",
        f"  Results {', '.join(results)};",
        f"  engines_dataflow({arguments} PIPE_ARGUMENTS);",
        "  Status status = {};",
        *(f"  if ({error} != ERROR_NONE) status.error = {error};" for error in reversed(errors)),
        *(f"  if (packets.engine == {index}) status.results = {name};" for index, name in enumerate(results)),
        "  return status;",
        "}",
    ]


def _parameters(engines: list[Engine]) -> list[_Parameter]:
    inputs = _used_inputs(engines)
    return [
        *(_Parameter(f"Port &{stream}_port", stream) for stream in _PORTS),
        *(_Parameter(_plan_declaration(engine), f"plans.{engine.name}") for engine in engines),
        *(_Parameter(f"Length {stream}_length", f"packets.{stream}") for stream in (*inputs, "out")),
        *(_Parameter(f"Index {stream}_reader", f"packets.{stream}_reader") for stream in inputs),
        _Parameter("Index engine", "packets.engine"),
        *(_Parameter(f"uint32_t &{stream}_error", f"{stream}_error") for stream in inputs),
        *(_Parameter(f"Results &{engine.name}_results", f"{engine.name}_results") for engine in engines),
    ]


def _plan_declaration(engine: Engine) -> str:
    return f"{camel_case(engine.name)}Plan {engine.name}"


def _used_inputs(engines: list[Engine]) -> list[str]:
    return [stream for stream in INPUT_STREAMS if _readers(engines, stream)]


def _readers(engines: list[Engine], stream: str) -> list[Engine]:
    return [engine for engine in engines if stream in engine.inputs]
