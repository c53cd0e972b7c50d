"""What a device provides for Poisson problems, and the forms of it that run on the host."""
