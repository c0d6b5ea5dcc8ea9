"""A sample history of CUDA norm kernels, with four bad commits in it."""
