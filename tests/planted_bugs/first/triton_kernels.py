"""Kernels for Triton's CPU interpreter. Each is right unless `bug` names a mistake."""

import os
from functools import partial

import torch

from planted_bugs.subject import Subject

# Triton reads this as it is imported.
os.environ["TRITON_INTERPRET"] = "1"

import triton
import triton.language as tl

EPSILON = 1e-6


@triton.jit
def _to_bfloat16(x):
    # The interpreter's conversion truncates, whereas a GPU's rounds to the nearest.
    bits = x.to(tl.uint32, bitcast=True)
    bits = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)


@triton.jit
def _rms_norm(
    x, w, y, x_row, w_step, y_strides, m, n, epsilon,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    inside = (rows < m) & (columns < n)
    if BUG == "stride":
        x_row = n
    if BUG == "alignment":
        # What a 16-byte load does on hardware that ignores the low bits of an address.
        x = (x.to(tl.int64) & -16).to(tl.pointer_type(tl.bfloat16))
    values = tl.load(x + rows * x_row + columns, inside, 0.0).to(tl.float32)
    weights = tl.load(w + columns * w_step, columns < n, 0.0).to(tl.float32)
    mean = tl.sum(values * values, axis=1)[:, None] / (BLOCK if BUG == "width" else n)
    result = values * tl.rsqrt(mean + epsilon) * weights
    if BUG == "overrun":
        inside = (rows < m) & (columns // 8 * 8 < n)
    tl.store(y + rows * y_strides[0] + columns * y_strides[1], _to_bfloat16(result), inside)


def rms_norm(x, w, y, bug=None):
    if x.stride(1) != 1:
        x = x.contiguous()
    m, n = x.shape
    rows = min(triton.next_power_of_2(m), 32)
    _rms_norm[(triton.cdiv(m, rows),)](
        x, w, y, x.stride(0), w.stride(0), y.stride(), m, n, EPSILON,
        ROWS=rows, BLOCK=triton.next_power_of_2(n), BUG=bug,
    )  # fmt: skip


def rms_norm_reference(x, w):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPSILON) * w).to(x.dtype)


@triton.jit
def _matmul(
    a, b, c, a_strides, b_strides, c_strides, m, n, k,
    TILE: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    a += rows * a_strides[0]
    b += columns * b_strides[1]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        # The zeros in `right` hide whatever lies past a row of `a`, so long as it is finite.
        inside = rows < m if BUG == "tail" else (rows < m) & (inner[None, :] < k)
        left = tl.load(a + inner[None, :] * a_strides[1], inside, 0.0)
        inside = (inner[:, None] < k) & (columns < n)
        right = tl.load(b + inner[:, None] * b_strides[0], inside, 0.0)
        total = tl.dot(left, right, total)
    c += rows * c_strides[0] + columns * c_strides[1]
    tl.store(c, total.to(tl.float16), (rows < m) & (columns < n))


def matmul(a, b, bug=None):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    _matmul[triton.cdiv(m, 64), triton.cdiv(n, 64)](
        a, b, c, a.stride(), b.stride(), c.stride(), m, n, k, TILE=64, BLOCK=32, BUG=bug
    )
    return c


@triton.jit
def _attention(
    q, k, v, lengths, y, q_strides, k_strides, v_strides, lengths_step, queries, scale,
    D: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    batch = tl.program_id(0)
    length = tl.load(lengths + batch * lengths_step)
    rows = tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, D)[None, :]
    q += batch * q_strides[0] + columns * q_strides[2]
    k += batch * k_strides[0] + columns * k_strides[2]
    v += batch * v_strides[0] + columns * v_strides[2]
    query = tl.load(q + rows * q_strides[1], rows < queries, 0.0)
    greatest = tl.full((ROWS, 1), float("-inf"), tl.float32)
    total = tl.zeros((ROWS, 1), tl.float32)
    result = tl.zeros((ROWS, D), tl.float32)
    for start in range(0, length, BLOCK):
        places = start + tl.arange(0, BLOCK)[:, None]
        inside = places < length
        keys = tl.load(k + places * k_strides[1], inside, 0.0)
        values = tl.load(v + places * v_strides[1], inside, 0.0)
        scores = tl.where(tl.trans(inside), tl.dot(query, tl.trans(keys)) * scale, float("-inf"))
        raised = tl.maximum(greatest, tl.max(scores, axis=1)[:, None])
        shrink = tl.exp(greatest - raised)
        powers = tl.exp(scores - raised)
        total = total * shrink + tl.sum(powers, axis=1)[:, None]
        if BUG != "rescale":
            result *= shrink
        result = tl.dot(powers.to(tl.float16), values, result)
        greatest = raised
    y += (batch * queries + rows) * D + columns
    tl.store(y, (result / total).to(tl.float16), rows < queries)


def attention(q, k, v, lengths, bug=None):
    batches, queries, d = q.shape
    y = q.new_empty(q.shape)
    _attention[(batches,)](
        q, k, v, lengths, y, q.stride(), k.stride(), v.stride(), lengths.stride(0), queries,
        d**-0.5, D=d, ROWS=max(16, triton.next_power_of_2(queries)), BLOCK=64, BUG=bug,
    )  # fmt: skip
    return y


def attention_reference(q, k, v, lengths):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    beyond = torch.arange(k.shape[1]) >= lengths[:, None, None]
    return scores.masked_fill(beyond, -torch.inf).softmax(-1) @ v


def subjects():
    return [
        Subject(
            "rms_norm bfloat16",
            "Triton",
            rms_norm,
            rms_norm_reference,
            {"x": "bfloat16[M,N]", "w": "bfloat16[N]"},
            dims={"M": range(1, 65), "N": range(1, 4097)},
            outputs={"y": "bfloat16[M,N]"},
            device="cpu",
            bugs={
                "divides by the width rounded up to a power of two": partial(rms_norm, bug="width"),
                "ignores the stride between rows": partial(rms_norm, bug="stride"),
                "assumes that its input is aligned": partial(rms_norm, bug="alignment"),
                "stores whole vectors, past the output's end": partial(rms_norm, bug="overrun"),
            },
        ),
        Subject(
            "matmul float16",
            "Triton",
            matmul,
            lambda a, b: a @ b,
            {"a": "float16[M,K]", "b": "float16[K,N]"},
            dims={"M": range(1, 65), "N": range(1, 97), "K": range(1, 193)},
            device="cpu",
            bugs={"masks the last block of only one operand": partial(matmul, bug="tail")},
        ),
        Subject(
            "attention float16",
            "Triton",
            attention,
            attention_reference,
            {
                "q": "float16[B,Q,D]",
                "k": "float16[B,S,D]",
                "v": "float16[B,S,D]",
                "lengths": "int32[B] uniform(1,S+1)",
            },
            dims={"B": range(1, 4), "Q": range(1, 33), "S": range(1, 257), "D": [16, 32, 64]},
            device="cpu",
            bugs={"does not rescale when the maximum rises": partial(attention, bug="rescale")},
        ),
    ]
