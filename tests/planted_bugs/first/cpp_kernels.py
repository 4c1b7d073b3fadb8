"""The kernels of kernels.cc, on NumPy arrays."""

import ctypes
from functools import partial
from pathlib import Path

import numpy as np

from planted_bugs import cpp
from planted_bugs.first.numpy_kernels import softmax_reference
from planted_bugs.subject import Subject

SOURCE = Path(__file__).with_name("kernels.cc")
TOP = 8


def call(name, *arrays, bug=False):
    cpp.call(SOURCE, name, arrays, ctypes.c_bool(bug))


def layer_norm(x, w, b, y, bug=False):
    if x.shape[1] > 1 and any(a.strides[1] != a.itemsize for a in (x, y)):
        raise ValueError("the elements of a row must be adjacent")
    call("LayerNorm", x, w, b, y, bug=bug)


def layer_norm_reference(x, w, b):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * w + b


def decode_reference(q, k, v, lengths):
    scores = np.einsum("bd,bsd->bs", q, k) * q.shape[1] ** -0.5
    scores[np.arange(k.shape[1]) >= lengths[:, None]] = -np.inf
    return (softmax_reference(scores)[:, None] @ v)[:, 0]


def top_k_reference(x):
    indices = np.argsort(-x, axis=1, kind="stable")[:, :TOP]
    return np.take_along_axis(x, indices, axis=1), indices


def segment_sum_reference(x, offsets):
    rows = np.arange(len(x))
    chosen = (offsets[:-1, None] <= rows) & (rows < offsets[1:, None])
    return chosen.astype(x.dtype) @ x


def _subject(name, kernel, reference, inputs, *, bug, **settings):
    bugs = {bug: partial(kernel, bug=True)}
    return Subject(name, "C++", kernel, reference, inputs, bugs=bugs, **settings)


def subjects():
    cpp.load(SOURCE)  # Keeps the compiler's time and errors out of the first check
    return [
        _subject(
            "layer_norm float32",
            layer_norm,
            layer_norm_reference,
            {"x": "float32[M,N]", "w": "float32[N]", "b": "float32[N]"},
            dims={"M": range(1, 33), "N": range(1, 1025)},
            outputs={"y": "float32[M,N]"},
            bug="takes the variance as the mean square less the squared mean",
        ),
        _subject(
            "softmax float32",
            partial(call, "Softmax"),
            softmax_reference,
            {"x": "float32[M,N]"},
            dims={"M": range(1, 33), "N": range(1, 2049)},
            outputs={"y": "float32[M,N]"},
            bug="starts its maximum at the least positive float",
        ),
        _subject(
            "matmul bfloat16",
            partial(call, "Matmul"),
            lambda a, b: (a @ b).astype(a.dtype),
            {"a": "bfloat16[M,K]", "b": "bfloat16[K,N]"},
            dims={"M": range(1, 33), "N": range(1, 33), "K": range(1, 1025)},
            outputs={"c": "bfloat16[M,N]"},
            bug="accumulates in bfloat16",
        ),
        _subject(
            "decode attention float32",
            partial(call, "Decode"),
            decode_reference,
            {
                "q": "float32[B,D]",
                "k": "float32[B,S,D]",
                "v": "float32[B,S,D]",
                "lengths": "int32[B] uniform(1,S+1)",
            },
            dims={"B": range(1, 9), "S": range(1, 257), "D": range(1, 65)},
            outputs={"y": "float32[B,D]"},
            bug="attends to one key past the length",
        ),
        _subject(
            "top_k float32",
            partial(call, "TopK"),
            top_k_reference,
            {"x": "float32[M,N]"},
            dims={"M": range(1, 33), "N": range(1, 513), "K": f"min(N,{TOP})"},
            outputs={"values": "float32[M,K]", "indices": "int64[M,K]"},
            bug="skips values that tie",
        ),
        _subject(
            "segment_sum float32",
            partial(call, "SegmentSum"),
            segment_sum_reference,
            {
                "x": "float32[T,D]",
                "_lengths": "int32[B] partition(T)",
                "offsets": "int32[B+1] offsets($_lengths)",
            },
            dims={"B": range(1, 17), "T": range(1, 513), "D": range(1, 65)},
            outputs={"y": "float32[B,D]"},
            bug="never writes an empty segment",
        ),
    ]
