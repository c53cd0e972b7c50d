"""ONNX models: their quantised operations become layers for a device, and onnxruntime runs the rest."""

import os

from ..errors import DeviceError

# Importing onnxruntime would start a thread for its telemetry, and a forked child waits for that as it exits.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import onnx  # noqa: F401
    import onnxruntime  # noqa: F401
except ImportError as error:
    raise DeviceError(
        f"models need onnx and onnxruntime ({error}); in the source folder, run: pip install '.[models]'"
    ) from error
