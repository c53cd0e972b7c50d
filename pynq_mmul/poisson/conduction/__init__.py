"""Conduction, -div(k grad u) + loss u = f, by conjugate gradients around a multigrid V-cycle."""
