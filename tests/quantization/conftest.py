import numpy as np
import pytest
from PIL import Image

from tests.photographs import scene


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Twelve photographs of several shapes."""
    folder, rng = tmp_path_factory.mktemp("photographs"), np.random.default_rng(0)
    for number in range(12):
        Image.fromarray(scene(number, *rng.integers(30, 70, 2))).save(folder / f"{number:02}.png")
    return folder
