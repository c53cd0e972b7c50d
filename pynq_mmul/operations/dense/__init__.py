"""The parts of `solve`, whose own module gives the method."""
