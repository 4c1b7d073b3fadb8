"""The worker for tensorwell's Python client, which reads into one array over and over."""

import time

import numpy as np

import tensorwell as tw

from .workers import answer_requests
from .works import ARRAY_BYTES

_array = np.ones(ARRAY_BYTES // 4, np.float32)


def _measure(address: str, size: str) -> float:
    out = _array[: int(size) // 4]
    tensor = tw.Tensor((int(size) // out.nbytes, out.size), server=address)
    start = time.perf_counter()
    for row in range(len(tensor)):
        tensor.fill(out, row)
    return tensor.nbytes / (time.perf_counter() - start)


if __name__ == "__main__":
    answer_requests("ready", _measure)
