"""From a graph to the sequencer's programs, in three passes.

`tile` cuts each operation into steps that fit the engine. `place` gives each tensor its place in memory,
and `ring` gives each part's weights theirs on the chip. `emit` writes the steps out, with the loads of
weights that run beside them. Only `emit` sees real memory, and only `tape` reads the weights.
"""
