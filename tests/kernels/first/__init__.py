"""Eighteen planted bugs: six each in NumPy, Triton and C++."""

from kernels.first import cpp_kernels, numpy_kernels, triton_kernels


def subjects():
    return [*numpy_kernels.subjects(), *triton_kernels.subjects(), *cpp_kernels.subjects()]
