"""Other libraries' arrays and tables: PyTorch and CUDA, JAX, and Arrow."""
