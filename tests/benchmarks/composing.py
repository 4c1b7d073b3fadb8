"""Composed recipes beside their operands finished in NumPy, and arithmetic beside its source.

Each figure is in seconds, on one CPU. As `python -m benchmarks.composing`, this is the worker.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .in_process import PEER_ENVIRONMENT
from .session import OURS, PEER, Session
from .workers import BenchmarkError, answer_requests, seconds_per_call


@dataclass(frozen=True)
class Case:
    name: str
    # N is the count of elements in the largest tensor.
    recipe: str
    operands: dict[str, str]
    # Of NumPy, a reused buffer for the result, and the operands, which it may overwrite.
    finish: Callable[..., Any]


def _softmax(np: Any, _: Any, x: Any) -> Any:
    x -= x.max(-1, keepdims=True)
    np.exp(x, out=x)
    x /= x.sum(-1, keepdims=True)
    return x


def _normalize(np: Any, _: Any, x: Any) -> Any:
    x /= np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return x


def _sort(_np: Any, _out: Any, x: Any) -> Any:
    x.sort()
    return x


def _argtop(np: Any, out: Any, x: Any) -> Any:
    np.negative(x, out=x)
    if x.shape[1] < 100:
        return np.argsort(x)[:, : out.shape[1]]
    some = np.argpartition(x, out.shape[1])[:, : out.shape[1]]
    return np.take_along_axis(some, np.argsort(np.take_along_axis(x, some, 1)), 1)


def _offsets(np: Any, out: Any, x: Any) -> Any:
    out[0] = 0
    np.cumsum(x, out=out[1:])
    return out


def _put(np: Any, _: Any, x: Any, mask: Any) -> Any:
    np.putmask(x, mask, -100)
    return x


def _pad(np: Any, _: Any, x: Any, n: Any) -> Any:
    np.copyto(x, -1, where=np.arange(x.shape[1], dtype=n.dtype) >= n[:, None])
    return x


def _copy(np: Any, out: Any, x: Any) -> Any:
    np.copyto(out, x, casting="unsafe")
    return out


def _rows(length: int) -> dict[str, str]:
    return {"x": f"float32[N/{length},{length}] normal"}


_FLAT = {"x": "float32[N] normal"}
_WIDE = _rows(2048)
CASES = [
    Case("convert to float16", "float16[N] $x", _FLAT, _copy),
    Case(
        "add an operand",
        "float32[N] $x | add($y)",
        {**_FLAT, "y": "float32[N] uniform"},
        lambda np, _, x, y: np.add(x, y, out=x),
    ),
    Case(
        "scale each column",
        "float32[N/2048,2048] $x | mul($y)",
        {**_WIDE, "y": "float32[2048] lognormal"},
        lambda np, _, x, y: np.multiply(x, y, out=x),
    ),
    Case(
        "put",
        "int64[N] $x | put(-100, where=$mask)",
        {"x": "int64[N] uniform(0,32000)", "mask": "bool[N] bernoulli(0.1)"},
        _put,
    ),
    Case(
        "pad",
        "int32[N/256,256] $x | pad(lengths=$n, fill=-1)",
        {"x": "int32[N/256,256] uniform(0,99999)", "n": "int32[N/256] uniform(0,257)"},
        _pad,
    ),
    Case("exp", "float32[N] $x | exp", _FLAT, lambda np, _, x: np.exp(x, out=x)),
    Case(
        "log",
        "float32[N] $x | log",
        {"x": "float32[N] uniform(1,9)"},
        lambda np, _, x: np.log(x, out=x),
    ),
    Case(
        "take elements",
        "float32[N] take($x, $i)",
        {"x": "float32[4096] normal", "i": "int64[N] uniform(0,4096)"},
        lambda np, out, x, i: np.take(x, i, out=out, mode="wrap"),
    ),
    Case(
        "take rows",
        "float32[N/256,256] take($x, $i)",
        {"x": "float32[N/1024,256] normal", "i": "int64[N/256] uniform(0,N/1024)"},
        lambda np, out, x, i: np.take(x, i, 0, out=out, mode="wrap"),
    ),
    Case(
        "concat",
        "float32[N/256,256] concat($x, $y, axis=1)",
        {"x": "float32[N/256,192] normal", "y": "float32[N/256,64] normal"},
        lambda np, out, x, y: np.concatenate([x, y], 1, out=out),
    ),
    Case(
        "transpose",
        "float32[2048,N/2048] transpose($x)",
        _WIDE,
        lambda np, out, x: _copy(np, out, x.T),
    ),
    Case("argtop, 8 of 64", "int64[N/64,8] argtop($x)", _rows(64), _argtop),
    Case("argtop, 50 of 32,768", "int64[N/32768,50] argtop($x)", _rows(32768), _argtop),
    Case(
        "top, 8 of 64",
        "float32[N/64,8] top($x)",
        _rows(64),
        lambda np, out, x: _sort(np, out, x)[:, :-9:-1],
    ),
    Case("offsets", "int64[N+1] offsets($x)", {"x": "int64[N] uniform(0,99)"}, _offsets),
    Case(
        "count",
        "int64[64] count($x)",
        {"x": "int64[N] uniform(0,64)"},
        lambda np, _, x: np.bincount(x, minlength=64),
    ),
    Case("softmax, rows of 8", "float32[N/8,8] $x | softmax", _rows(8), _softmax),
    Case("softmax, rows of 2,048", "float32[N/2048,2048] $x | softmax", _WIDE, _softmax),
    Case("normalize", "float32[N/2048,2048] $x | normalize", _WIDE, _normalize),
    Case("sort, rows of 2", "float32[N/2,2] $x | sort", _rows(2), _sort),
    Case("sort, rows of 2,048", "float32[N/2048,2048] $x | sort", _WIDE, _sort),
    Case("sort, one row", "float32[N] $x | sort", _FLAT, _sort),
    Case(
        "cumsum",
        "float32[N/2048,2048] $x | cumsum",
        {"x": "float32[N/2048,2048] uniform"},
        lambda np, _, x: np.cumsum(x, -1, out=x),
    ),
]

# A dtype, its source, and a step.
ARITHMETIC = [
    *(("float32", "normal", step) for step in ("add(1)", "mul(3)", "div(3)", "mod(2)")),
    *(("float32", "uniform", step) for step in ("add(1)", "mul(3)", "div(3)", "clip(0.1,0.9)")),
    ("float64", "normal", "mul(3)"),
    ("bfloat16", "normal", "mul(3)"),
    ("float16", "normal", "add(1)"),
    *(("int32", "uniform(0,999)", step) for step in ("add(15)", "mul(3)", "div(16)", "mod(7)")),
    *(("int64", "uniform(0,999)", step) for step in ("add(15)", "div(7)")),
]


def arithmetic_row(dtype: str, source: str, step: str) -> str:
    return f"{dtype} {source} | {step}"


def measure_composing(session: Session) -> None:
    worker = session.start_with_package(
        __name__, peer="NumPy", one_cpu=True, environment=PEER_ENVIRONMENT
    )
    count, milliseconds = (
        max(16 * session.sizes.buffer_bytes // 4, 2**15),
        session.sizes.milliseconds,
    )
    for row in [case.name for case in CASES] + [arithmetic_row(*work) for work in ARITHMETIC]:
        for column in (OURS, PEER):
            session.add(row, column, worker, "time", row, column, count, milliseconds)
    session.run(session.sizes.long_rounds)


def _prepare_case(np: Any, tw: Any, case: Case, count: int) -> dict[str, Callable[[], Any]]:
    plan = tw.Plan({**case.operands, "result": case.recipe}, dims={"N": count})
    recipes = {name: tensor.recipe for name, tensor in plan.items()}
    buffers = {name: np.asarray(tensor) for name, tensor in plan.items()}

    def make(name: str) -> Any:
        # A new tensor has nothing cached.
        return tw.Tensor.from_recipe(recipes[name]).fill(buffers[name])

    def by_numpy() -> Any:
        return case.finish(np, buffers["result"], *map(make, case.operands))

    # NumPy may order a tie otherwise.
    if np.isclose(make("result").copy(), by_numpy(), rtol=1e-3, atol=1e-6).mean() < 0.999:
        raise BenchmarkError(f"NumPy does not compute the same as the recipe for {case.name}")
    return {OURS: functools.partial(make, "result"), PEER: by_numpy}


def _prepare_arithmetic(np: Any, tw: Any, row: str, count: int) -> dict[str, Callable[[], Any]]:
    recipe = row.replace(" ", f"[{count // 16}] ", 1)
    whole, source = (tw.Tensor.from_recipe(text) for text in (recipe, recipe.split(" | ")[0]))
    out = np.asarray(whole)
    return {OURS: lambda: whole.fill(out), PEER: lambda: source.fill(out)}


def _answer() -> None:
    np, tw = map(importlib.import_module, ("numpy", "tensorwell"))

    @functools.cache
    def prepare(row: str, count: int) -> dict[str, Callable[[], Any]]:
        case = next((case for case in CASES if case.name == row), None)
        if case is None:
            return _prepare_arithmetic(np, tw, row, count)
        return _prepare_case(np, tw, case, count)

    def measure(row: str, column: str, count: str, milliseconds: str) -> float:
        return seconds_per_call(prepare(row, int(count))[column], int(milliseconds))

    answer_requests(np.__version__, measure)


if __name__ == "__main__":
    _answer()
