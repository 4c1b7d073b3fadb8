"""Prints JAX's output sizes and padding, for tests/data/convolution_shapes.txt. Needs JAX."""

import itertools

import jax
from jax import lax


def output_size(size, kernel, stride, dilation, padding):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, (stride,), padding, rhs_dilation=(dilation,))

    operands = [jax.ShapeDtypeStruct((1, 1, n), "float32") for n in (size, kernel)]
    return jax.eval_shape(convolve, *operands).shape[-1]


def main():
    print(f"# From JAX {jax.__version__}, by tests/core/testing/record_convolution_shapes.py.")
    print("# padding input kernel stride dilation output pad_before pad_after")
    for padding, size, kernel, stride, dilation in itertools.product(
        ("SAME", "VALID"), (1, 2, 5, 6, 7, 224), (1, 2, 3, 4, 7), (1, 2, 3, 8), (1, 2, 3)
    ):
        span = (kernel - 1) * dilation + 1
        [(before, after)] = lax.padtype_to_pads((size,), (span,), (stride,), padding)
        output = output_size(size, kernel, stride, dilation, padding)
        print(padding, size, kernel, stride, dilation, output, before, after)


if __name__ == "__main__":
    main()
