"""Twenty-one planted bugs, chosen without sight of the checker: seven in each language."""

from kernels.second import cpp_kernels, numpy_kernels, triton_kernels


def subjects():
    return [*numpy_kernels.subjects(), *triton_kernels.subjects(), *cpp_kernels.subjects()]
