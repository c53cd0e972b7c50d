"""`pm.quantize`: onnxruntime's quantiser, with the settings and the ranges that suit the engine."""

from .. import models  # noqa: F401  It checks for onnx and onnxruntime, and must be the first to import them.
from ..files import photographs  # noqa: F401  It checks for Pillow.
