"""Made-up photographs, and a float classifier of them."""

import numpy as np
from PIL import Image

from tests.models import graphs

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def scene(seed, height=32, width=32):
    """Soft patches of colour, which survive JPEG and resizing."""
    patches = np.random.default_rng(seed).integers(256, size=(3, 3, 3), dtype=np.uint8)
    return np.array(Image.fromarray(patches).resize((int(width), int(height)), Image.BILINEAR))


def normalized(frames, mean=MEAN, std=STD):
    return ((frames / 255 - mean) / std).transpose(0, 3, 1, 2).astype(np.float32)


def classifier():
    """It takes 32×32 images, and gives ten scores."""
    return graphs.resnet(graphs.Network())
