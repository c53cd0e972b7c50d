import re
import subprocess
import sys

import pytest

from tests.hdl import ROOT
from tests.models.hub import use_made_up_hub

pytestmark = pytest.mark.slow


def test_the_suite_checks_its_results_and_labels_its_figures(tmp_path, monkeypatch):
    use_made_up_hub(tmp_path, monkeypatch)
    command = [
        sys.executable,
        "-m",
        "pynq_mmul",
        "bench",
        "models",
        "--quick",
        "--device",
        "rtl",
        "--config",
        "small",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for words in (
        "bit for bit",
        "7×7×960",
        "3 of 3 photographs",
        "7 in 1",
        "by layer",
        "projected with the host",
        "cosine 1.000000",
    ):
        assert words in done.stdout
    agreement = done.stdout.split("given onnxruntime's inputs")[1]
    steps, equal = re.search(r"ResNet-18 +\| \d+ +\| (\d+) +\| ([\d.]+)%", agreement).groups()
    assert int(steps) <= 1 and float(equal) >= 99.9
