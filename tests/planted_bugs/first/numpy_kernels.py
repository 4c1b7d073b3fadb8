"""Kernels in NumPy. Each is right unless `bug` names a mistake."""

from functools import partial

import numpy as np

from planted_bugs.subject import Subject

EPSILON = 1e-6
BLOCK = 128


def softmax(x, bug=None):
    if bug == "in place":
        x -= x.max(axis=1, keepdims=True)
    elif bug != "no shift":
        x = x - x.max(axis=1, keepdims=True)
    powers = np.exp(x)
    total = sum(powers[:, i : i + BLOCK].sum(axis=1) for i in range(0, x.shape[1], BLOCK))
    return powers * (1 / total[:, None])


def softmax_reference(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def rms_norm(x, w, bug=None):
    wide = x.astype(np.float32)
    squares = (x * x).astype(np.float32) if bug == "narrow squares" else wide * wide
    mean = squares @ np.full(x.shape[1], 1 / x.shape[1], np.float32)
    root = np.sqrt(mean) + EPSILON if bug == "epsilon" else np.sqrt(mean + EPSILON)
    return (wide * w / root[:, None]).astype(x.dtype)


def rms_norm_reference(x, w):
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide**2).mean(axis=1, keepdims=True) + EPSILON) * w).astype(x.dtype)


def scatter_add(table, index, rows, bug=None):
    if bug == "repeats":
        table[index] += rows
    else:
        np.add.at(table, index, rows)


def scatter_add_reference(table, index, rows):
    chosen = np.arange(len(table))[:, None] == index
    return table + chosen.astype(rows.dtype) @ rows


def cumsum(x, y, bug=None):
    carry = np.zeros((len(x), 1), x.dtype)
    for i in range(0, x.shape[1], BLOCK):
        sums = x[:, i : i + BLOCK].cumsum(axis=1)
        y[:, i : i + BLOCK] = carry + sums
        carry = sums[:, -1:] if bug == "carry" else carry + sums[:, -1:]


def subjects():
    return [
        Subject(
            "softmax float32",
            "NumPy",
            softmax,
            softmax_reference,
            {"x": "float32[M,N]"},
            dims={"M": range(1, 33), "N": range(1, 1025)},
            bugs={
                "does not subtract the maximum": partial(softmax, bug="no shift"),
                "changes its input": partial(softmax, bug="in place"),
            },
        ),
        Subject(
            "rms_norm float16",
            "NumPy",
            rms_norm,
            rms_norm_reference,
            {"x": "float16[M,N]", "w": "float16[N]"},
            dims={"M": range(1, 33), "N": range(1, 1025)},
            bugs={
                "squares in float16, which overflows": partial(rms_norm, bug="narrow squares"),
                "adds epsilon outside the root": partial(rms_norm, bug="epsilon"),
            },
        ),
        Subject(
            "scatter_add float32",
            "NumPy",
            scatter_add,
            scatter_add_reference,
            {"table": "float32[R,D]", "index": "int64[T] uniform(0,R)", "rows": "float32[T,D]"},
            dims={"R": range(1, 257), "T": range(1, 129), "D": range(1, 65)},
            outputs={"table": "float32[R,D]"},
            bugs={"loses updates to a repeated index": partial(scatter_add, bug="repeats")},
        ),
        Subject(
            "cumsum float32",
            "NumPy",
            cumsum,
            lambda x: x.cumsum(axis=1),
            {"x": "float32[M,N]"},
            dims={"M": range(1, 17), "N": range(1, 1025)},
            outputs={"y": "float32[M,N]"},
            bugs={"carries only the previous block's sum": partial(cumsum, bug="carry")},
        ),
    ]
