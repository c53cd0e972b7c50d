"""The instructions that projections allow a Kria's processor for one warm call of each operation.

scripts/host_instructions.py defines the operations and counts them. Each figure is a count, rounded up.
"""

# The script fails this far above a figure. A count moves by up to 4% with where Python's objects lie.
BOUND_MARGIN = 1.04

HOST_INSTRUCTIONS = {
    "product": 290_000,
    "repeated-product": 243_000,
    "large-product": 1_190_000,
    "large-in-place": 315_000,
    "network": 1_320_000,
    "segmenter": 1_060_000,
    "detector": 24_800_000,
    "frame": 440_000,
    "stream": 435_000,
    "stream-idle": 62_000,
    "poisson": 9_000_000,
    "obstacles": 54_000_000,
    "sweeps": 20_800_000,
    "allreduce": 285_000,
    "conduction": 12_000_000,
    "plate": 240_000_000,
}
