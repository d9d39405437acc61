"""Fast, exact pairwise distances, windows and sums on the GPU and the CPU."""

__version__ = "0.1.0"
