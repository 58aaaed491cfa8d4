"""The model's mathematics, each piece written once for both NumPy arrays and compiled kernels."""
