"""PyTorch's own CPU operators, which are taken to be right, so any failure is a false alarm.

A reference is the operator's definition in elementary operations, or else the operator itself.
"""

import math
import re

import torch
import torch.nn.functional as F

from planted_bugs.subject import Subject

DTYPES = ("float32", "bfloat16", "float16")
EPSILON = 1e-5

# Each operator gets the dims that its recipes use.
DIMS = {
    "B": range(1, 5),  # Batch
    "C": range(1, 9),  # Channels
    "O": range(1, 9),  # Output channels
    "M": range(1, 33),  # Rows
    "N": range(1, 513),  # The long axis, which is reduced
    "P": range(1, 33),  # Columns of a product, or features
    "S": range(1, 65),  # Sequence
    "H": range(3, 21),
    "W": range(3, 21),
}


def _standardized(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + EPSILON).sqrt()


def _group_norm(x, w, b):
    return _standardized(x.reshape(len(x), 2, -1)).reshape(x.shape) * w[:, None] + b[:, None]


def _batch_norm(x, w, b):
    channels = x.transpose(0, 1)
    y = _standardized(channels.flatten(1)) * w[:, None] + b[:, None]
    return y.reshape(channels.shape).transpose(0, 1)


def _softmax(x):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def _log_softmax(x):
    shifted = x - x.amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def _logsumexp(x):
    return x.amax(-1) + (x - x.amax(-1, keepdim=True)).exp().sum(-1).log()


def _attention(q, k, v):
    return _softmax(q @ k.mT / math.sqrt(q.shape[-1])) @ v


def _causal_attention(q, k, v):
    later = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).triu(1)
    return _softmax((q @ k.mT / math.sqrt(q.shape[-1])).masked_fill(later, -math.inf)) @ v


def _conv1d(x, w):
    return torch.einsum("bcsk,ock->bos", F.pad(x, (1, 1)).unfold(2, 3, 1), w)


def _conv2d(x, w, b):
    return torch.einsum("bchwij,ocij->bohw", _windows(x, 3, 1), w) + b[:, None, None]


def _windows(x, size, step):
    return x.unfold(2, size, step).unfold(3, size, step)


def _rms_norm(x, w):
    return x * (x.square().mean(-1, keepdim=True) + EPSILON).rsqrt() * w


def _gelu(x):
    return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))


def _gelu_tanh(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _layer_norm(x, w, b):
    return F.layer_norm(x, w.shape, w, b, EPSILON)


def _backward(function):
    """A function of the inputs and then the result's gradient, which gives their gradients."""

    def gradients(*tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors[:-1]]
        with torch.enable_grad():
            return torch.autograd.grad(function(*leaves), leaves, tensors[-1])

    return gradients


def _operators():
    """Yields a name, inputs, the operator and its reference, which is None for the operator.

    An input that is only a shape has the dtype under test.
    """
    rows = {"x": "[M,N]"}
    pair = {"x": "[M,N]", "y": "[M,N]"}
    affine = {"x": "[M,N]", "w": "[N]", "b": "[N]"}
    image = {"x": "[B,C,H,W]"}
    heads = {"q": "[B,2,M,P]", "k": "[B,2,S,P]", "v": "[B,2,S,P]"}

    yield (
        "matmul",
        {"a": "[M,N]", "b": "[N,P]"},
        torch.matmul,
        lambda a, b: (a[:, :, None] * b).sum(1),
    )
    yield (
        "bmm",
        {"a": "[B,M,S]", "b": "[B,S,P]"},
        torch.bmm,
        lambda a, b: (a[..., None] * b[:, None]).sum(2),
    )
    yield "mv", {"a": "[M,N]", "x": "[N]"}, torch.mv, lambda a, x: (a * x).sum(1)
    yield "dot", {"x": "[N]", "y": "[N]"}, torch.dot, lambda x, y: (x * y).sum()
    yield "linear", {"x": "[M,N]", "w": "[P,N]", "b": "[P]"}, F.linear, lambda x, w, b: x @ w.T + b
    yield (
        "addmm",
        {"c": "[M,P]", "a": "[M,N]", "b": "[N,P]"},
        lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=2),
        lambda c, a, b: 0.5 * c + 2 * (a @ b),
    )
    yield (
        "conv1d",
        {"x": "[B,C,S]", "w": "[O,C,3]"},
        lambda x, w: F.conv1d(x, w, padding=1),
        _conv1d,
    )
    yield "conv2d", {**image, "w": "[O,C,3,3]", "b": "[O]"}, F.conv2d, _conv2d

    yield "layer_norm", affine, _layer_norm, lambda x, w, b: _standardized(x) * w + b
    yield (
        "group_norm",
        {"x": "[B,2*C,S+1]", "w": "[2*C]", "b": "[2*C]"},
        lambda x, w, b: F.group_norm(x, 2, w, b, EPSILON),
        _group_norm,
    )
    yield (
        "batch_norm",
        {"x": "[B,C,S+1]", "w": "[C]", "b": "[C]"},
        lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True, eps=EPSILON),
        _batch_norm,
    )
    yield (
        "rms_norm",
        {"x": "[M,N]", "w": "[N]"},
        lambda x, w: F.rms_norm(x, w.shape, w, EPSILON),
        _rms_norm,
    )

    yield "softmax", rows, lambda x: x.softmax(-1), _softmax
    yield "log_softmax", rows, lambda x: x.log_softmax(-1), _log_softmax
    yield "logsumexp", rows, lambda x: x.logsumexp(-1), _logsumexp
    yield "attention", heads, F.scaled_dot_product_attention, _attention
    yield (
        "causal attention",
        heads,
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        _causal_attention,
    )
    yield (
        "cross_entropy",
        {"x": "[M,N]", "labels": "int64[M] uniform(0,N)"},
        F.cross_entropy,
        lambda x, labels: -_log_softmax(x).gather(1, labels[:, None]).mean(),
    )
    yield "mse_loss", pair, F.mse_loss, lambda x, y: (x - y).square().mean()

    yield "sum", rows, lambda x: x.sum(-1), lambda x: x @ x.new_ones(x.shape[1])
    yield "mean", rows, lambda x: x.mean(0), lambda x: x.sum(0) / len(x)
    yield (
        "var",
        rows,
        lambda x: x.var(-1, correction=0),
        lambda x: (x - x.mean(-1, keepdim=True)).square().mean(-1),
    )
    yield (
        "norm",
        rows,
        lambda x: torch.linalg.vector_norm(x, dim=-1),
        lambda x: x.square().sum(-1).sqrt(),
    )
    yield (
        "cumsum",
        rows,
        lambda x: x.cumsum(0),
        lambda x: x.new_ones(len(x), len(x)).tril() @ x,
    )
    yield "logcumsumexp", {"x": "[M,S]"}, lambda x: x.logcumsumexp(-1), None

    yield "gelu", rows, F.gelu, _gelu
    yield "gelu with tanh", rows, lambda x: F.gelu(x, approximate="tanh"), _gelu_tanh
    yield "silu", rows, F.silu, lambda x: x / (1 + (-x).exp())
    yield "softplus", rows, F.softplus, lambda x: x.clamp(min=0) + (-x.abs()).exp().log1p()
    yield "sigmoid", rows, torch.sigmoid, lambda x: 1 / (1 + (-x).exp())
    yield "tanh", rows, torch.tanh, None
    yield "lerp", pair, lambda x, y: x.lerp(y, 0.25), lambda x, y: x + 0.25 * (y - x)

    yield "sort", {"x": "[B,N]"}, lambda x: x.sort().values, lambda x: x.gather(1, x.argsort())
    yield (
        "topk",
        {"x": "[B,N+3]"},
        lambda x: x.topk(4).values,
        lambda x: x.sort(descending=True).values[:, :4],
    )
    yield (
        "index_add",
        {"table": "[M,P]", "index": "int64[S] uniform(0,M)", "rows": "[S,P]"},
        lambda table, index, rows: table.index_add(0, index, rows),
        lambda table, index, rows: table + F.one_hot(index, len(table)).T.to(rows.dtype) @ rows,
    )
    yield (
        "embedding",
        {"ids": "int64[B,S] uniform(0,N)", "table": "[N,P]"},
        F.embedding,
        lambda ids, table: table[ids],
    )

    yield (
        "avg_pool2d",
        image,
        lambda x: F.avg_pool2d(x, 3, 2),
        lambda x: _windows(x, 3, 2).mean((4, 5)),
    )
    yield (
        "max_pool2d",
        image,
        lambda x: F.max_pool2d(x, 3, 2),
        lambda x: _windows(x, 3, 2).amax((4, 5)),
    )
    yield "interpolate", image, lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), None

    yield (
        "softmax backward",
        {**rows, "dy": "[M,N]"},
        _backward(lambda x: x.softmax(-1)),
        _backward(_softmax),
    )
    yield (
        "rms_norm backward",
        {"x": "[M,N]", "w": "[N]", "dy": "[M,N]"},
        _backward(lambda x, w: F.rms_norm(x, w.shape, w, EPSILON)),
        _backward(_rms_norm),
    )
    # It loses most of its digits if both k and v are far from zero, so the values are named.
    yield (
        "attention backward",
        {name: f"{shape} normal" for name, shape in {**heads, "dy": "[B,2,M,P]"}.items()},
        _backward(F.scaled_dot_product_attention),
        _backward(_attention),
    )
    yield "gelu backward", pair, _backward(F.gelu), _backward(_gelu)


def subjects():
    found = []
    for name, inputs, operator, reference in _operators():
        used = re.findall("[A-Z]", " ".join(inputs.values()))
        found += [
            Subject(
                f"{name} {dtype}",
                "PyTorch",
                operator,
                reference or operator,
                {key: dtype + text if text[0] == "[" else text for key, text in inputs.items()},
                dims={dim: DIMS[dim] for dim in used},
                device="cpu",
            )
            for dtype in DTYPES
        ]
    return found
