"""The arithmetic of conduction, which every device shares. See docs/jacobi-engine.md."""

HALF_SWEEPS = 4  # on each side of a V-cycle
# Values below 2**MIN_VALUE_LOG2 are flushed to zero, and no conductance lies between zero and
# 2**MIN_CONDUCTANCE_LOG2. So no sum is subnormal, and devices agree whether they have subnormals or not.
MIN_VALUE_LOG2 = -56
MIN_CONDUCTANCE_LOG2 = -20
MAX_TERM_LOG2 = 62  # in a dot product's units. A larger term is left out of its sum
