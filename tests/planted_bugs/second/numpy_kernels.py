"""Kernels in NumPy. Each makes one mistake if `bug` is set."""

from functools import partial

import numpy as np

from planted_bugs.subject import Subject

EPSILON = 1e-5
BLOCK = 64
IGNORED = -100
TOP = 50


def softmax_reference(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def layer_norm(x, w, b, bug=False):
    """Merges the moments of one block after another, by Chan's formula."""
    mean = squares = np.zeros((len(x), 1), x.dtype)
    for seen in range(0, x.shape[1], BLOCK):
        block = x[:, seen : seen + BLOCK]
        centre = block.mean(axis=1, keepdims=True)
        share = block.shape[1] / (seen + block.shape[1])
        squares = squares + ((block - centre) ** 2).sum(axis=1, keepdims=True)
        if not bug:
            squares = squares + (centre - mean) ** 2 * (seen * share)
        mean = mean + (centre - mean) * share
    return (x - mean) / np.sqrt(squares / x.shape[1] + EPSILON) * w + b


def layer_norm_reference(x, w, b):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(x.var(axis=1, keepdims=True) + EPSILON) * w + b


def cross_entropy_backward(logits, labels, bug=False):
    """The gradient of the mean loss over the rows whose label is not IGNORED."""
    (rows,) = np.nonzero(labels != IGNORED)
    shifted = logits[rows] - logits[rows].max(axis=1, keepdims=True)
    gradient = np.zeros(logits.shape, logits.dtype)
    gradient[rows] = np.exp(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
    gradient[rows, labels[rows]] -= 1
    return gradient / (len(labels) if bug else max(len(rows), 1))


def cross_entropy_backward_reference(logits, labels):
    kept = labels[:, None] != IGNORED
    chosen = labels[:, None] == np.arange(logits.shape[1])
    return (softmax_reference(logits) - chosen) * kept / max(int(kept.sum()), 1)


def split_matmul(a, b, bug=False):
    """Splits the inner axis into up to eight parts, of at least 256 each."""
    k = a.shape[1]
    parts = min(max(k // 256, 1), 8)
    size = k // parts if bug else -(-k // parts)
    left, right = a.astype(np.float32), b.astype(np.float32)
    spans = (slice(i * size, (i + 1) * size) for i in range(parts))
    return sum(left[:, span] @ right[span] for span in spans).astype(a.dtype)


def attention(q, k, v, lengths, bug=False):
    """Masks by adding a bias to the scores, and divides last."""
    beyond = np.arange(k.shape[1]) >= lengths[:, None, None]
    bias = np.where(beyond, -10000 if bug else -np.inf, 0).astype(q.dtype)
    scores = (q * q.shape[2] ** -0.5) @ k.swapaxes(1, 2) + bias
    powers = np.exp(scores - scores.max(axis=2, keepdims=True))
    return powers @ v / powers.sum(axis=2, keepdims=True)


def attention_reference(q, k, v, lengths):
    return np.stack(
        [
            softmax_reference(q[i] @ k[i, :n].T * q.shape[2] ** -0.5) @ v[i, :n]
            for i, n in enumerate(lengths)
        ]
    )


def top_values(x, bug=False):
    """The TOP greatest values of each row, in descending order."""
    k = min(TOP, x.shape[1])
    negated = np.partition(-x, k - 1, axis=1)[:, :k]
    return -(negated if bug else np.sort(negated, axis=1))


def store_in_cache(cache, slots, rows, bug=False):
    """Slots count through the pages of `cache`, and must differ."""
    if bug:
        # Where no view can merge the axes, this writes to a copy.
        cache.reshape(-1, cache.shape[2])[slots] = rows
    else:
        cache[np.divmod(slots, cache.shape[1])] = rows


def store_in_cache_reference(cache, slots, rows):
    flat = np.concatenate(list(cache))
    flat[slots] = rows
    return flat.reshape(cache.shape)


def recurrence(gates, x, bug=False):
    """h[t] = gates[t] * h[t - 1] + x[t] along each row, by doubling the span of each element."""
    if bug:
        decay = gates.cumprod(axis=1)
        return decay * (x / decay).cumsum(axis=1)
    decay, h = gates.copy(), x.copy()
    for level in range((x.shape[1] - 1).bit_length()):
        span = 1 << level
        h[:, span:] += decay[:, span:] * h[:, :-span]
        decay[:, span:] = decay[:, span:] * decay[:, :-span]
    return h


def recurrence_reference(gates, x):
    h = x.copy()
    for t in range(1, x.shape[1]):
        h[:, t] += gates[:, t] * h[:, t - 1]
    return h


def _subject(name, kernel, reference, inputs, *, bug, **settings):
    bugs = {bug: partial(kernel, bug=True)}
    return Subject(name, "NumPy", kernel, reference, inputs, bugs=bugs, **settings)


def subjects():
    return [
        _subject(
            "layer_norm float32",
            layer_norm,
            layer_norm_reference,
            {"x": "float32[M,N]", "w": "float32[N]", "b": "float32[N]"},
            dims={"M": range(1, 33), "N": range(1, 1025)},
            bug="leaves out the variance between blocks",
        ),
        _subject(
            "cross_entropy backward float32",
            cross_entropy_backward,
            cross_entropy_backward_reference,
            {
                "logits": "float32[T,V]",
                "labels": "int64[T] uniform(0,V) | put(-100, where={bool[T] bernoulli(0.1)})",
            },
            dims={"T": range(1, 65), "V": range(2, 1025)},
            bug="counts ignored labels in the mean",
        ),
        _subject(
            "split matmul float16",
            split_matmul,
            lambda a, b: a @ b,
            {"a": "float16[M,K]", "b": "float16[K,N]"},
            dims={"M": range(1, 17), "N": range(1, 33), "K": range(1, 4097)},
            bug="drops the remainder of an uneven split",
        ),
        _subject(
            "attention float32",
            attention,
            attention_reference,
            {
                "q": "float32[B,Q,D]",
                "k": "float32[B,S,D]",
                "v": "float32[B,S,D]",
                "lengths": "int32[B] uniform(1,S+1)",
            },
            dims={"B": range(1, 5), "Q": range(1, 33), "S": range(1, 129), "D": [16, 32, 64]},
            bug="masks with -10000, which a large score overcomes",
        ),
        _subject(
            "top values float32",
            top_values,
            lambda x: np.sort(x, axis=1)[:, ::-1][:, :TOP],
            {"x": "float32[M,N]"},
            dims={"M": range(1, 17), "N": range(1, 4097)},
            bug="takes a partition to be sorted",
        ),
        _subject(
            "store_in_cache bfloat16",
            store_in_cache,
            store_in_cache_reference,
            {
                "cache": "bfloat16[P,PAGE,D]",
                "slots": "int64[T] distinct(0,P*PAGE)",
                "rows": "bfloat16[T,D]",
            },
            dims={"P": range(1, 33), "PAGE": [8, 16], "T": range(1, 65), "D": range(1, 65)},
            outputs={"cache": "bfloat16[P,PAGE,D]"},
            bug="writes through a reshape, which may be a copy",
        ),
        _subject(
            "recurrence float32",
            recurrence,
            recurrence_reference,
            {"gates": "float32[M,T] uniform(0.5,1)", "x": "float32[M,T]"},
            dims={"M": range(1, 17), "T": range(1, 513)},
            bug="divides by a running product, which underflows",
        ),
    ]
