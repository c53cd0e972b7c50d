"""How each ONNX operator is lowered. `table.py` lists them, and the other files hold their entries.

An entry takes a `Call`, and returns what the device knows of the node's result, or raises `Unsupported`.
"""
