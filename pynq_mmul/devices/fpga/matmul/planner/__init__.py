"""From a graph to the sequencer's programs, in passes.

Once for a graph, `tile` cuts each operation into steps that fit the engine, `planes` chooses how
concatenations lie in memory, `ring` gives each part's weights their place on the chip, and `tape` packs them.
For each launch, `place` gives each tensor its place in memory. When a launch first gets its room on the chip,
`emit` writes the steps out, with the loads of weights that run beside them. Only `emit` sees real memory.

The other files serve those passes. Most hold one kind of layer that `tile` treats in a way of its own.
"""
