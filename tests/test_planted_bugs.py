"""scripts/plant_bugs.py is seldom run, so this keeps its list in step with the code."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_bug_still_has_its_place_and_its_tests():
    stale = []
    for bug in runpy.run_path(str(ROOT / "scripts" / "planted_bugs.py"))["BUGS"]:
        tests = [word.partition("::")[0] for word in bug.tests.split() if word.startswith("tests")]
        files_exist = all((ROOT / name).exists() for name in [bug.file, *tests])
        if not files_exist or (ROOT / bug.file).read_text("utf-8").count(bug.right) != 1:
            stale.append(bug.name)
    assert not stale
