"""The simulator: a SimPy clock for each block of replicates, and Numba kernels over their neurons."""
