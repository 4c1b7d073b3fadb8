"""Eighteen planted bugs: six each in NumPy, Triton and C++."""
