"""Shows that the tests can fail: plants each bug in a copy of the tree and runs the tests for that part.

Words on the command line choose the bugs whose name or file holds one of them.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from planted_bugs import BUGS, Bug

ROOT = Path(__file__).resolve().parent.parent
TESTS_FAILED = 1
PYTEST_OPTIONS = ["--exitfirst", "--tb=line", "-q", "--timeout=900"]  # a slow build must not count as a catch
BUILD_FAILED = r"(\+\+|ccache|verilator) failed with status|%Error"
FAILED_TEST = re.compile(r"^(?:FAILED|ERROR) (tests.*)", re.MULTILINE)
# ccache needs this much latitude to serve files that use a precompiled header.
WITH_CCACHE = {
    "CXX": "ccache c++",
    "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
}


class NoVerdict(Exception):
    """The tests did not get to run."""


def plant(bug: Bug, tree: Path) -> None:
    text = (tree / bug.file).read_text()
    if text.count(bug.right) != 1:
        raise NoVerdict(f"{bug.file} must hold {bug.right!r} once")
    (tree / bug.file).write_text(text.replace(bug.right, bug.wrong))


def environment_for(tree: Path) -> dict[str, str]:
    """A bench stops at its first failure, and the HLS form compiles only the file that has the bug."""
    compiler = WITH_CCACHE if shutil.which("ccache") else {}
    return {**compiler, **os.environ, "PYTHONPATH": str(tree), "COCOTB_MAX_FAILURES": "1", "COLUMNS": "200"}


def catcher_of(bug: Bug) -> str | None:
    """The first test that fails, with its error, or None if all pass."""
    with tempfile.TemporaryDirectory() as folder:
        tree = shutil.copytree(ROOT, Path(folder, "tree"), ignore=shutil.ignore_patterns(".*", "build"))
        plant(bug, tree)
        command = [sys.executable, "-m", "pytest", *PYTEST_OPTIONS, *shlex.split(bug.tests)]
        done = subprocess.run(command, cwd=tree, env=environment_for(tree), capture_output=True, text=True)
    if done.returncode == 0:
        return None
    failed = FAILED_TEST.search(done.stdout)
    if done.returncode != TESTS_FAILED or not failed or re.search(BUILD_FAILED, done.stdout):
        raise NoVerdict(done.stdout)
    return failed[1]


def is_caught(bug: Bug) -> bool:
    """Also prints the verdict."""
    began = time.monotonic()
    try:
        catcher = catcher_of(bug)
    except NoVerdict as cause:
        print(f"NOT RUN  {bug.name} ({bug.file})\n{cause}", flush=True)
        return False
    if catcher is None:
        print(f"SURVIVED {bug.name} ({bug.file})", flush=True)
        return False
    print(f"caught   {bug.name}, in {time.monotonic() - began:.0f} s, by {catcher}", flush=True)
    return True


def main(words: list[str]) -> int:
    chosen = [bug for bug in BUGS if not words or any(word in bug.name + bug.file for word in words)]
    caught = sum(map(is_caught, chosen))
    print(f"{caught} of {len(chosen)} caught")
    return int(caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
