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
WINDOW = 48


@triton.jit
def _log_softmax(
    x, y, x_strides, y_strides, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr
):
    rows = tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    # Spare rows repeat the first ones, so that none is wholly masked.
    x += rows % m * x_strides[0] + columns * x_strides[1]
    values = tl.load(x, columns < n, 0.0 if BUG == "fill" else float("-inf")).to(tl.float32)
    values -= tl.max(values, axis=1)[:, None]
    values -= tl.log(tl.sum(tl.exp(values), axis=1))[:, None]
    y += rows * y_strides[0] + columns * y_strides[1]
    tl.store(y, values.to(tl.float16), (rows < m) & (columns < n))


def log_softmax(x, y, bug=None):
    m, n = x.shape
    _log_softmax[(1,)](
        x, y, x.stride(), y.stride(), m, n,
        ROWS=triton.next_power_of_2(m), BLOCK=triton.next_power_of_2(n), BUG=bug,
    )  # fmt: skip


@triton.jit
def _rms_norm_backward(
    dy, x, w, dx, dw, m, n, epsilon, ROWS: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    places, inside = rows * n + columns, (rows < m) & (columns < n)
    values = tl.load(x + places, inside, 0.0).to(tl.float32)
    upstream = tl.load(dy + places, inside, 0.0).to(tl.float32)
    weighted = upstream * tl.load(w + columns, columns < n, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, axis=1)[:, None] / n + epsilon)
    unit = values * scale
    along = tl.sum(unit * (upstream if BUG == "weight" else weighted), axis=1)[:, None] / n
    tl.store(dx + places, (weighted - unit * along) * scale, inside)
    dw += tl.program_id(0) * n + columns
    tl.store(dw, tl.sum(upstream * unit, axis=0)[None, :], columns < n)


def rms_norm_backward(dy, x, w, bug=None):
    """The gradients of `x` and `w`. Each program leaves a partial sum of the second."""
    m, n = x.shape
    programs = triton.cdiv(m, 32)
    # The interpreter truncates to bfloat16, so PyTorch does the rounding.
    dx, dw = (x.new_empty(rows, n, dtype=torch.float32) for rows in (m, programs))
    _rms_norm_backward[(programs,)](
        dy.contiguous(), x.contiguous(), w.contiguous(), dx, dw, m, n, EPSILON,
        ROWS=32, BLOCK=triton.next_power_of_2(n), BUG=bug,
    )  # fmt: skip
    return dx.to(x.dtype), dw.sum(0).to(w.dtype)


def rms_norm_backward_reference(dy, x, w):
    x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
    return torch.autograd.grad(torch.rms_norm(x, w.shape, w, EPSILON), (x, w), dy)


@triton.jit
def _to_tf32(x):
    return (x.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)


@triton.jit
def _matmul(
    a, b, c, a_strides, b_strides, c_strides, m, n, k,
    TILE: tl.constexpr, GROUP: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    # Programs go down each column of a group of rows of tiles, to reuse the cache.
    programs = GROUP * ((n + TILE - 1) // TILE)
    first, place = tl.program_id(0) // programs * GROUP, tl.program_id(0) % programs
    height = GROUP if BUG == "group" else tl.minimum((m + TILE - 1) // TILE - first, GROUP)
    rows = (first + place % height) * TILE + tl.arange(0, TILE)[:, None]
    columns = place // height * TILE + tl.arange(0, TILE)[None, :]
    down, across = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    left = tl.load(a + rows % m * a_strides[0] + across * a_strides[1], across < k, 0.0)
    right = tl.load(b + down * b_strides[0] + columns % n * b_strides[1], down < k, 0.0)
    if BUG == "tf32":
        # What `tl.dot` does by default on a GPU, but not in the interpreter.
        left, right = _to_tf32(left), _to_tf32(right)
    c += rows * c_strides[0] + columns * c_strides[1]
    tl.store(c, tl.dot(left, right, input_precision="ieee"), (rows < m) & (columns < n))


def matmul(a, b, c, bug=None):
    (m, k), n = a.shape, b.shape[1]
    _matmul[(triton.cdiv(m, 64) * triton.cdiv(n, 64),)](
        a, b, c, a.stride(), b.stride(), c.stride(), m, n, k,
        TILE=64, GROUP=2, BLOCK=max(16, triton.next_power_of_2(k)), BUG=bug,
    )  # fmt: skip


@triton.jit
def _window_attention(
    q, k, v, lengths, y, queries, keys, scale,
    H: tl.constexpr, G: tl.constexpr, D: tl.constexpr, WINDOW: tl.constexpr,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    batch = tl.program_id(0)
    heads = tl.arange(0, H)[:, None, None]
    rows = tl.arange(0, ROWS)[None, :, None]
    columns = tl.arange(0, D)[None, None, :]
    groups = heads % G if BUG == "heads" else heads // (H // G)
    past = 0 if BUG == "corner" else tl.load(lengths + batch) - queries
    length = past + queries
    own = ((batch * H + heads) * queries + rows) * D + columns
    shared = (batch * G + groups) * keys * D + columns
    query = tl.load(q + own, rows < queries, 0.0)
    greatest = tl.full((H, ROWS, 1), float("-inf"), tl.float32)
    total = tl.full((H, ROWS, 1), 0, tl.float32)
    result = tl.full((H, ROWS, D), 0, tl.float32)
    for start in range(tl.maximum(past - WINDOW + 1, 0) // BLOCK * BLOCK, length, BLOCK):
        places = start + tl.arange(0, BLOCK)[None, :, None]
        key = tl.load(k + shared + places * D, places < length, 0.0)
        value = tl.load(v + shared + places * D, places < length, 0.0)
        age = past + rows - tl.permute(places, (0, 2, 1))
        scores = tl.dot(query, tl.permute(key, (0, 2, 1))) * scale
        scores = tl.where((age >= 0) & (age < WINDOW), scores, float("-inf"))
        raised = tl.maximum(greatest, tl.max(scores, axis=2)[:, :, None])
        # A later row's window may begin after the first block.
        shift = raised if BUG == "masked" else tl.where(raised == float("-inf"), 0.0, raised)
        shrink, powers = tl.exp(greatest - shift), tl.exp(scores - shift)
        total = total * shrink + tl.sum(powers, axis=2)[:, :, None]
        result = result * shrink + tl.dot(powers, value.to(tl.float32), input_precision="ieee")
        greatest = raised
    tl.store(y + own, (result / total).to(tl.float16), rows < queries)


def window_attention(q, k, v, lengths, bug=None):
    """The queries end each sequence, and each sees the WINDOW keys that end with its own.

    Adjacent heads of `q` share a head of `k` and `v`.
    """
    batches, heads, queries, d = q.shape
    y = q.new_empty(q.shape)
    _window_attention[(batches,)](
        *(t.contiguous() for t in (q, k, v, lengths)), y, queries, k.shape[2], d**-0.5,
        H=heads, G=k.shape[1], D=d, WINDOW=WINDOW, ROWS=max(16, triton.next_power_of_2(queries)),
        BLOCK=64, BUG=bug,
    )  # fmt: skip
    return y


def window_attention_reference(q, k, v, lengths):
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], dim=1) for t in (k, v))
    places = lengths[:, None, None, None] + torch.arange(-q.shape[2], 0)[:, None]
    age = places - torch.arange(k.shape[2])
    scores = q @ k.mT * q.shape[3] ** -0.5
    return scores.masked_fill((age < 0) | (age >= WINDOW), -torch.inf).softmax(-1) @ v


def subjects():
    return [
        Subject(
            "log_softmax float16",
            "Triton",
            log_softmax,
            lambda x: x.log_softmax(-1),
            {"x": "float16[M,N]"},
            dims={"M": range(1, 17), "N": range(1, 2049)},
            outputs={"y": "float16[M,N]"},
            device="cpu",
            bugs={"fills masked lanes with zero": partial(log_softmax, bug="fill")},
        ),
        Subject(
            "rms_norm backward bfloat16",
            "Triton",
            rms_norm_backward,
            rms_norm_backward_reference,
            {"dy": "bfloat16[M,N]", "x": "bfloat16[M,N]", "w": "bfloat16[N]"},
            dims={"M": range(1, 97), "N": range(1, 1025)},
            device="cpu",
            bugs={"leaves the weight out of one term": partial(rms_norm_backward, bug="weight")},
        ),
        Subject(
            "grouped matmul float32",
            "Triton",
            matmul,
            lambda a, b: a @ b,
            {"a": "float32[M,K]", "b": "float32[K,N]"},
            dims={"M": range(1, 193), "N": range(1, 129), "K": range(1, 257)},
            outputs={"c": "float32[M,N]"},
            device="cpu",
            bugs={
                "takes the last group of tiles to be full": partial(matmul, bug="group"),
                "multiplies in TF32": partial(matmul, bug="tf32"),
            },
        ),
        Subject(
            "window attention float16",
            "Triton",
            window_attention,
            window_attention_reference,
            {
                "q": "float16[B,H,Q,D]",
                "k": "float16[B,G,S,D]",
                "v": "float16[B,G,S,D]",
                "lengths": "int32[B] uniform(Q,S+1)",
            },
            dims={
                "B": range(1, 3),
                "G": [1, 2],
                "SHARE": [1, 2, 4],
                "H": "G*SHARE",
                "Q": range(1, 33),
                "PAST": range(225),
                "S": "PAST+Q",
                "D": [16, 32],
            },
            device="cpu",
            bugs={
                "aligns the causal mask to the first key": partial(window_attention, bug="corner"),
                "pairs heads by the remainder": partial(window_attention, bug="heads"),
                "gives NaN after a wholly masked block": partial(window_attention, bug="masked"),
            },
        ),
    ]
