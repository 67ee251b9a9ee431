"""The CUDA backend: the kernels in `kernels/`, compiled at run time and launched through CuPy."""
