"""Tensors and the operations on them. Nothing here knows of a device, or of ONNX."""
