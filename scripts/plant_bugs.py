"""Shows that the tests can fail: plants each bug in a copy of the tree and runs the tests for that part.

Words on the command line choose the bugs whose name or file holds one of them.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from planted_bugs import BUGS, Bug

ROOT = Path(__file__).resolve().parent.parent
TESTS_FAILED = 1
BUILD_FAILED = r"(\+\+|verilator) failed with status|%Error"


def plant(bug: Bug, tree: Path) -> None:
    text = (tree / bug.file).read_text()
    if text.count(bug.right) != 1:
        raise SystemExit(f"{bug.name}: {bug.file} must hold {bug.right!r} once")
    (tree / bug.file).write_text(text.replace(bug.right, bug.wrong))


def is_caught(bug: Bug) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        tree = shutil.copytree(ROOT, Path(folder, "tree"), ignore=shutil.ignore_patterns(".*", "build"))
        plant(bug, tree)
        command = [sys.executable, "-m", "pytest", "--exitfirst", "--tb=line", "-q", *bug.tests.split()]
        environment = os.environ | {"PYTHONPATH": str(tree)}
        done = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, TESTS_FAILED) or re.search(BUILD_FAILED, done.stdout):
        raise SystemExit(f"{bug.name}: the tests did not get to run\n{done.stdout}")
    return done.returncode == TESTS_FAILED


def main(words: list[str]) -> int:
    chosen = [bug for bug in BUGS if not words or any(word in bug.name + bug.file for word in words)]
    survivors = 0
    for bug in chosen:
        if is_caught(bug):
            print(f"caught   {bug.name} ({bug.file})", flush=True)
        else:
            print(f"SURVIVED {bug.name} ({bug.file})", flush=True)
            survivors += 1
    print(f"{len(chosen) - survivors} of {len(chosen)} caught")
    return int(survivors > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
