"""Writes the C++ header and the SystemVerilog package from the Python definition."""

import pkgutil
import re
from collections.abc import Iterator
from dataclasses import asdict
from enum import Enum
from importlib import import_module
from types import ModuleType

from . import jobs, registers
from .config import Config
from .engines import engines_in, has_pipe_streams
from .jobs.identify import identity
from .layout import JobFormat, Record

NOTICE = "// Generated from pynq_mmul/hardware for the {} configuration. Do not edit."


def sv_package(config: Config) -> str:
    """The text of mmul_pkg.sv."""
    lines = [NOTICE.format(config.name), "/* verilator lint_off UNUSEDPARAM */", "package mmul_pkg;"]
    lines += [f"  localparam int {name} = {value};" for name, value in constants(config).items()]
    items = identity(config.engines)
    words = ", ".join(f"32'd{item}" for item in reversed(items))
    lines.append(f"  localparam logic [{32 * len(items) - 1}:0] IDENTITY = {{{words}}};")
    for record in _all_records():
        lines += _sv_struct(record)
    return "\n".join([*lines, "endpackage", "/* verilator lint_on UNUSEDPARAM */", ""])


def _sv_struct(record: Record) -> list[str]:
    """A packed struct, which lists its highest bits first. A job's is at least as wide as the registers."""
    name, words = record.name, len(record.words)
    if isinstance(record, JobFormat):
        name, words = f"{name}_job", max(words, registers.ARG_WORDS)
    lines = ["  typedef struct packed {"]
    bits_left = 32 * words
    for field in reversed(list(record.fields())):
        start = 32 * field.word + field.low
        end = start + field.width
        if end < bits_left:
            lines.append(f"    logic [{bits_left - end - 1}:0] unused_{end};")
        bit_range = "" if field.width == 1 else f"[{field.width - 1}:0] "
        lines.append(f"    logic {bit_range}{field.name};")
        bits_left = start
    if bits_left:
        lines.append(f"    logic [{bits_left - 1}:0] unused_0;")
    return [*lines, f"  }} {name}_t;"]


def cpp_header(config: Config) -> str:
    """The text of mmul_config.h."""
    lines = [NOTICE.format(config.name), "#pragma once", "#include <stdint.h>"]
    lines += [f"#define MMUL_PIPE_STREAMS {has_pipe_streams(config.engines):d}", "namespace mmul {"]
    lines += [f"constexpr int {name} = {value};" for name, value in constants(config).items()]
    lines.append(f"constexpr uint32_t IDENTITY[] = {{{', '.join(map(str, identity(config.engines)))}}};")
    lines.append("struct Args { uint32_t word[JOB_ARG_WORDS]; };")
    for record in _all_records():
        lines += _cpp_struct(record)
    return "\n".join([*lines, "}  // namespace mmul", ""])


def _cpp_struct(record: Record) -> list[str]:
    """A struct, with the functions that decode it from a job's words and encode it as them."""
    struct = camel_case(record.name)
    if isinstance(record, JobFormat):
        struct += "Job"
    fields = list(record.fields())
    return [
        f"struct {struct} {{",
        *(f"  {'bool' if field.width == 1 else 'uint32_t'} {field.name};" for field in fields),
        "};",
        f"inline {struct} decode_{record.name}(const Args &args) {{",
        f"  {struct} job;",
        *(
            f"  job.{field.name} = (args.word[{field.word}] >> {field.low}) & {field.limit:#x}u;"
            for field in fields
        ),
        "  return job;",
        "}",
        f"inline Args encode(const {struct} &job) {{",
        "  Args args = {};",
        *(f"  args.word[{field.word}] |= uint32_t(job.{field.name}) << {field.low};" for field in fields),
        "  return args;",
        "}",
    ]


def camel_case(name: str) -> str:
    return name.title().replace("_", "")


def hls_control_pragmas(config: Config) -> str:
    """The text of mmul_control.inc, which pins each argument of the HLS top to its register."""
    lines = [NOTICE.format(config.name)]
    lines += [
        f"#pragma HLS INTERFACE mode=s_axilite port={name} bundle=control offset={offset:#04x}"
        for name, offset in (registers.INPUTS | registers.OUTPUTS).items()
    ]
    return "\n".join([*lines, "#pragma HLS INTERFACE mode=s_axilite port=return bundle=control", ""])


def _job_modules() -> list[ModuleType]:
    return [import_module(f"{jobs.__name__}.{found.name}") for found in pkgutil.iter_modules(jobs.__path__)]


def _all_records() -> list[Record]:
    values = (value for module in _job_modules() for value in vars(module).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Record) and value.words))


def constants(config: Config) -> dict[str, int]:
    """What both languages get: the configuration's sizes, and the integers of the registers and the jobs."""
    values = {name.upper(): value for name, value in asdict(config.engines).items()}
    values["IDENTITY_ITEMS"] = len(identity(config.engines))
    values["ENGINES"] = len(engines_in(config.engines))
    values["PIPE_STREAMS"] = int(has_pipe_streams(config.engines))
    register_names = {"CONTROL", "OPCODE", "ERROR", "CYCLES"}
    for module in [registers, *_job_modules()]:
        for name, value in _exported(module):
            is_register = module is registers and (name in register_names or name.startswith("INTERRUPT"))
            values[f"REG_{name}" if is_register else name] = value
    return values


def _exported(module: ModuleType) -> Iterator[tuple[str, int]]:
    """A module's opcodes, the members of its enums and its integer constants, by their names in hardware."""
    for name, value in vars(module).items():
        if isinstance(value, JobFormat):
            yield f"OP_{value.name.upper()}", value.opcode
        elif isinstance(value, type) and issubclass(value, Enum):
            prefix = re.sub("(?<=.)([A-Z])", r"_\1", name).upper()
            yield from ((f"{prefix}_{label}", member.value) for label, member in value.__members__.items())
        elif isinstance(value, int) and name.isupper() and not name.startswith("_"):
            yield name, value
