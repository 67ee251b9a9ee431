"""The Numba backend: vector kernels that release the GIL, run on an ordinary thread pool."""
