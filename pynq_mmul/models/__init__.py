"""ONNX models: their quantised operations become layers for a device, and onnxruntime runs the rest.

`planner.py` takes a model through these passes, and docs/models.md follows a convolution through them:

1. `shapes.py`: the type and shape of every tensor
2. `constants.py`: the tensors that are the same in every run
3. `lowering.py`: each node becomes operations, by its entry in `operators/table.py`
4. `split.py`: groups for the host and for the device
5. `fusion.py`: fewer operations in each of the device's groups

`stages.py` makes each group ready to run, and `plan.py` runs them in turn.
"""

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
