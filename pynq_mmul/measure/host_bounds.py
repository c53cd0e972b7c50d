"""The most instructions that a Kria's processor may run for one warm call of each operation.

scripts/host_instructions.py defines the operations, counts them, and fails above a bound. Projections use
the bounds, so keep each a few percent above its count.
"""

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
    "sweeps": 28_500_000,
    "allreduce": 285_000,
    "conduction": 12_000_000,
}
