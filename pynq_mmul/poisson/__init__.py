"""Poisson problems: their checks, their levels, the solver and its error estimate."""
