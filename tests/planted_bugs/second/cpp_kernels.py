"""The kernels of kernels.cc, on NumPy arrays."""

import ctypes
from functools import partial
from pathlib import Path

import numpy as np

from planted_bugs import cpp
from planted_bugs.second.numpy_kernels import attention_reference, softmax_reference
from planted_bugs.subject import Subject

SOURCE = Path(__file__).with_name("kernels.cc")
TOP = 8
VOCABULARY = 16


def call(name, *arrays, scalars=(), bug=""):
    cpp.call(SOURCE, name, arrays, *map(ctypes.c_float, scalars), bug.encode())


def paged_decode_reference(q, k, v, table, lengths):
    k, v = (cache[table].reshape(len(q), -1, q.shape[1]) for cache in (k, v))
    return attention_reference(q[:, None], k, v, lengths)[:, 0]


def top_k_reference(x):
    indices = np.argsort(-x, axis=1, kind="stable")[:, :TOP]
    return np.take_along_axis(x, indices, axis=1), indices


def embedding_backward(dy, ids, dw, bug=""):
    # This also keeps row -1 close to the buffer.
    if not dw.flags.c_contiguous:
        raise ValueError("dw must be contiguous")
    call("EmbeddingBackward", dy, ids, dw, bug=bug)


def embedding_backward_reference(dy, ids):
    return (np.arange(VOCABULARY)[:, None] == ids).astype(dy.dtype) @ dy


def _subject(name, kernel, reference, inputs, *, bugs, **settings):
    bugs = {description: partial(kernel, bug=bug) for bug, description in bugs.items()}
    return Subject(name, "C++", kernel, reference, inputs, bugs=bugs, **settings)


def subjects():
    cpp.load(SOURCE)  # Keeps the compiler's time and errors out of the first check
    return [
        _subject(
            "softmax float16",
            partial(call, "Softmax"),
            softmax_reference,
            {"x": "float16[M,N]"},
            dims={"M": range(1, 5), "N": range(1, 32769)},
            outputs={"y": "float16[M,N]"},
            bugs={
                "exponent": "lets the exponent of its fast exp wrap around",
                "flush": "flushes subnormal results to zero",
            },
        ),
        _subject(
            "gemm float32",
            partial(call, "Gemm", scalars=[0]),
            lambda a, b: a @ b,
            {"a": "float32[M,K]", "b": "float32[K,N]"},
            dims={"M": range(1, 33), "N": range(1, 65), "K": range(1, 513)},
            outputs={"c": "float32[M,N]"},
            bugs={"beta": "clears its output by multiplying it by zero"},
        ),
        _subject(
            "paged decode attention float32",
            partial(call, "PagedDecode"),
            paged_decode_reference,
            {
                "q": "float32[B,D]",
                "k": "float32[B*P,PAGE,D]",
                "v": "float32[B*P,PAGE,D]",
                "_pages": "int32[B] $lengths | add(PAGE-1) | div(PAGE)",
                "table": "int32[B,P] distinct(0,B*P) | pad(lengths=$_pages, fill=-1)",
                "lengths": "int32[B] uniform(1,S+1)",
            },
            dims={
                "B": range(1, 9),
                "S": range(1, 257),
                "PAGE": [16, 32],
                "P": "cdiv(S,PAGE)",
                "D": [32, 64],
            },
            outputs={"y": "float32[B,D]"},
            bugs={"page": "takes a full last page to be empty"},
        ),
        _subject(
            "top_k bfloat16",
            partial(call, "TopK"),
            top_k_reference,
            {"x": "bfloat16[M,N]"},
            dims={"M": range(1, 5), "N": range(TOP, 128257)},
            outputs={"values": f"bfloat16[M,{TOP}]", "indices": f"int64[M,{TOP}]"},
            bugs={
                "sign": "orders negative values by their bits",
                "index": "keeps only 16 bits of an index",
            },
        ),
        _subject(
            "embedding backward float32",
            embedding_backward,
            embedding_backward_reference,
            {
                "dy": "float32[T,D]",
                "ids": "int32[T] uniform(0,V) | put(-1, where={bool[T] bernoulli(0.1)})",
            },
            dims={"T": range(1, 257), "D": range(1, 129), "V": VOCABULARY},
            outputs={"dw": "float32[V,D]"},
            bugs={"padding": "adds padding to row -1, before its output"},
        ),
    ]
