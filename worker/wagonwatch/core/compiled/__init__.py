"""What the Numba kernels share: compilation, its cache, and low-level memory access."""
