"""Builds RTL with Verilator and runs cocotb tests on it."""

import os
import shutil
from pathlib import Path

from cocotb_tools.runner import get_results, get_runner

from pynq_mmul.hardware.sources import write_sources
from pynq_mmul.support.cache import cached_build

ROOT = Path(__file__).resolve().parent.parent


def run_cocotb(
    module, top, sources, folder, parameters=None, build_args=(), env=None, testcase=None, public=()
):
    """Runs the cocotb tests of the named module on `top`. `sources` maps file names to their text.

    The tests can reach the signals of `top` and of the modules named in `public`.
    WAVES=1 in the environment records dump.vcd in `folder`.
    """
    parameters = parameters or {}
    waves = os.environ.get("WAVES") == "1"
    runner = get_runner("verilator")
    if not waves:  # cocotb makes every signal public, which keeps Verilator from optimising any away
        lines = [f'public_flat_rw -module "{name}" -var "*"\n' for name in (top, *public)]
        sources = {"public.vlt": "`verilator_config\n" + "".join(lines)} | sources
        build_args = [*build_args, "--no-public-flat-rw"]
    build_args = [*build_args, "--output-split", "0"]  # one file, so that the headers are read once

    def build(build_dir):
        os.environ.setdefault("MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0")  # Python sets the pace, not C++
        runner.build(
            sources=[path for path in write_sources(sources, build_dir / "src") if path.suffix != ".vh"],
            includes=[build_dir / "src"],
            hdl_toplevel=top,
            parameters=parameters,
            build_args=list(build_args),
            build_dir=build_dir,
            timescale=("1ns", "1ps"),
            waves=waves,
        )

    inputs = [top, repr((parameters, build_args, waves)), shutil.which("verilator"), *sources.values()]
    program = cached_build(f"building {top} for cocotb", top, inputs, build)
    results = runner.test(
        test_module=module,
        hdl_toplevel=top,
        hdl_toplevel_lang="verilog",
        build_dir=program.parent,
        test_dir=folder,
        testcase=testcase,
        extra_env={"PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore::DeprecationWarning", **(env or {})},
        seed=2027,
        waves=waves,
    )
    ran, failed = get_results(results)
    assert ran and not failed
