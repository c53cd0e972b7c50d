"""The driver of the IP's Jacobi engine."""
