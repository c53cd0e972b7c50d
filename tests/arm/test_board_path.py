import pytest

from .emulator import PYTHON, run

pytestmark = pytest.mark.slow


def test_a_call_on_a_real_board_stays_within_its_instructions():
    report = run(PYTHON, "-m", "pytest", "-qs", "tests/arm/board_path.py")
    print(report)
    assert "1 passed" in report
