"""onnxruntime's sessions, set up to compute what ONNX defines, with their failures as one line each."""

import ctypes
import os
import re
import weakref
from collections.abc import Mapping
from enum import Enum
from typing import Any

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

# They have no common base but Exception.
ERRORS: tuple[type[Exception], ...] = (
    RuntimeError,
    *(kind for kind in vars(native).values() if isinstance(kind, type) and issubclass(kind, Exception)),
)
FATAL_ONLY = 4  # or each failure would be logged as well as raised
SETTINGS = {
    # A model has many sessions, which take turns with each other and with the device.
    "session.intra_op.allow_spinning": "0",
    # The integer kernels that would replace a float operator and its quantisers give other values.
    "session.disable_quant_qdq": "1",
    # Rounding twice is not rounding once.
    "session.disable_double_qdq_remover": "1",
}
# These change values too: the first pools over a padding of zeros as if it were not there.
INEXACT_OPTIMIZERS = ["Pad_Fusion", "ClipQuantRewrite", "ReluQuantRewrite"]
# This would merge transposes that each move one axis, and are vectorised, into one that is ten times slower.
SLOW_OPTIMIZERS = ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"]
# The status code, and the place and signature of the C++ function that failed.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? "
)

_with_threads: "weakref.WeakSet[Session]" = weakref.WeakSet()


class Optimization(Enum):
    NONE = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    FOLD_CONSTANTS = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ALL = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL  # that keep the values


class Session:
    """A model that onnxruntime has loaded. It runs on the caller's thread alone unless it is `threaded`."""

    def __init__(
        self, model: onnx.ModelProto, optimization: Optimization = Optimization.NONE, threaded: bool = False
    ) -> None:
        self._serialized = model.SerializeToString()
        self._optimization = optimization
        self._threaded = threaded
        self._native: onnxruntime.InferenceSession | None = None
        loaded = self._load()
        self.inputs = [value.name for value in loaded.get_inputs()]
        self.output_types = loaded.get_outputs()
        self.outputs = [value.name for value in self.output_types]

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Takes its inputs from `values`, which may hold others too."""
        loaded = self._native or self._load()
        feeds = {name: values[name] for name in self.inputs if name in values}
        try:
            return dict(zip(self.outputs, loaded.run(self.outputs, feeds), strict=True))
        except ERRORS as error:
            raise ValueError(f"the model cannot run on these inputs: {_one_line(error)}") from None

    def abandon_threads(self) -> None:
        """For a forked child, which has none of the threads. The next run loads the model again.

        Freeing the parent's session would wait for its threads for ever, so it gets a reference that nothing
        drops, not even the interpreter's exit.
        """
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._native))
        self._native = None

    def _load(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        for key, value in SETTINGS.items():
            options.add_session_config_entry(key, value)
        options.graph_optimization_level = self._optimization.value
        if self._threaded:
            _with_threads.add(self)
        else:
            options.intra_op_num_threads = 1
        try:
            self._native = onnxruntime.InferenceSession(
                self._serialized,
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=INEXACT_OPTIMIZERS + SLOW_OPTIMIZERS,
                enable_fallback=False,
            )
        except ERRORS as error:
            raise ValueError(f"onnxruntime cannot load the model: {_one_line(error)}") from None
        return self._native


def _one_line(error: Exception) -> str:
    return _NOISE.sub("", " ".join(str(error).split()))


def _abandon_all_threads() -> None:
    for session in _with_threads:
        session.abandon_threads()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_abandon_all_threads)
