"""How a check's time divides between the checker and the reference, on large cases in NumPy."""

import time

import numpy as np

from tensorwell.testing import check


def rms_norm(x, w):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


WORKS = [
    (np.matmul, {"a": "float32[1024,1024]", "b": "float32[1024,1024]"}),
    (softmax, {"x": "float32[1024,4096]"}),
    (rms_norm, {"x": "bfloat16[1024,4096]", "w": "bfloat16[4096]"}),
    (rms_norm, {"x": "float32[1024,4096]", "w": "float32[4096]"}),
]


class Timed:
    def __init__(self, function):
        self.function = function
        self.seconds = 0

    def __call__(self, *arguments, **keywords):
        start = time.perf_counter()
        result = self.function(*arguments, **keywords)
        self.seconds += time.perf_counter() - start
        return result


def own_time_ratio(function, inputs):
    def in_float32(*arrays):
        return function(*(array.astype("float32") for array in arrays)).astype(arrays[0].dtype)

    whole, kernel, reference = Timed(check), Timed(in_float32), Timed(function)
    whole(kernel, reference, inputs)
    return (whole.seconds - kernel.seconds - reference.seconds) / reference.seconds


def report():
    print("The checker's own time, over the reference's:")
    for function, inputs in WORKS:
        recipe = next(iter(inputs.values()))
        print(f"  {function.__name__} of {recipe}: {own_time_ratio(function, inputs):.2f}")
