"""Plain sweeps and multigrid in OpenCL."""
