"""Each profile beside the call that it reproduces. Rates are in elements per second.

As `python -m benchmarks.profiles FRAMEWORK`, this is the worker that makes those calls.
"""

import functools
import importlib
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .in_process import PEER_ENVIRONMENT, start_kernels
from .session import PEER, Session
from .workers import MISSING, BenchmarkError, answer_requests, python_worker, seconds_per_call
from .works import product

_WEIGHTS = [1, 2, 3, 4, 5, 6, 7, 8]
_P = [weight / sum(_WEIGHTS) for weight in _WEIGHTS]


@dataclass(frozen=True)
class Call:
    profile: str
    dtype: str
    distribution: str
    # Of the profile's generator, a count of elements, and a reused buffer for them.
    run: Callable[[Any, int, Any], Any]

    @property
    def name(self) -> str:
        return f"{self.profile}: {self.dtype} {self.distribution.partition('(')[0]}"

    @property
    def framework(self) -> str:
        return self.profile.replace("(", "-").partition("-")[0]


def _torch(profile: str) -> list[Call]:
    return [
        Call(profile, "float32", "uniform", lambda _, __, out: out.uniform_()),
        Call(profile, "float32", "normal", lambda _, __, out: out.normal_()),
    ]


def _numpy(profile: str) -> list[Call]:
    return [
        Call(profile, "float64", "uniform", lambda g, _, out: g.random(out=out)),
        Call(profile, "float64", "normal", lambda g, _, out: g.standard_normal(out=out)),
        Call(profile, "float64", "exponential", lambda g, _, out: g.standard_exponential(out=out)),
        Call(profile, "int64", "uniform(0,100)", lambda g, n, _: g.integers(0, 100, n)),
        Call(profile, "int64", f"categorical({_P})", lambda g, n, _: g.choice(len(_P), n, p=_P)),
        Call(profile, "int64", "permutation", lambda g, n, _: g.permutation(n)),
    ]


def _jax(profile: str) -> list[Call]:
    return [
        Call(profile, "float32", "uniform", lambda r, n, key: r.uniform(key, (n,))),
        Call(profile, "float32", "normal", lambda r, n, key: r.normal(key, (n,))),
        Call(profile, "int32", "uniform(0,100)", lambda r, n, key: r.randint(key, (n,), 0, 100)),
    ]


CALLS = [
    *_torch("torch"),
    Call("torch", "int64", "uniform(0,100)", lambda _, __, out: out.random_(0, 100)),
    Call("torch", "float32", "truncated_normal", lambda t, _, out: t.nn.init.trunc_normal_(out)),
    Call("torch", "float32", "exponential", lambda _, __, out: out.exponential_()),
    Call("torch", "float32", "bernoulli(0.3)", lambda _, __, out: out.bernoulli_(0.3)),
    Call(
        "torch",
        "int64",
        f"categorical({_WEIGHTS})",
        lambda t, n, out: t.multinomial(t.Tensor(_WEIGHTS), n, True, out=out),
    ),
    Call("torch", "int64", "permutation", lambda t, n, out: t.randperm(n, out=out)),
    *_torch("torch-cuda"),
    *_numpy("numpy-default"),
    *_numpy("numpy"),
    Call("numpy-legacy", "float64", "uniform", lambda r, n, _: r.rand(n)),
    Call("numpy-legacy", "float64", "normal", lambda r, n, _: r.randn(n)),
    Call("numpy-legacy", "float64", "exponential", lambda r, n, _: r.standard_exponential(n)),
    Call("numpy-legacy", "int64", "uniform(0,100)", lambda r, n, _: r.randint(0, 100, n)),
    Call("numpy-legacy", "int64", f"categorical({_P})", lambda r, n, _: r.choice(len(_P), n, p=_P)),
    Call("numpy-legacy", "int64", "permutation", lambda r, n, _: r.permutation(n)),
    *_jax("jax"),
    Call("jax", "float32", "truncated_normal", lambda r, n, k: r.truncated_normal(k, -2, 2, (n,))),
    Call("jax", "complex64", "normal", lambda r, n, key: r.normal(key, (n,), "complex64")),
    Call("jax", "int32", "permutation", lambda r, n, key: r.permutation(key, n)),
    *_jax("jax(partitionable=false)"),
    Call("tensorflow", "float32", "uniform", lambda r, n, seed: r.stateless_uniform([n], seed)),
    Call("tensorflow", "float32", "normal", lambda r, n, seed: r.stateless_normal([n], seed)),
]


def measure_profiles(session: Session) -> None:
    kernels = start_kernels(session)
    frameworks = {
        name: session.start(
            python_worker("profiles", name), peer=name, one_cpu=True, environment=PEER_ENVIRONMENT
        )
        for name in dict.fromkeys(call.framework for call in CALLS)
    }
    count, milliseconds = session.sizes.buffer_bytes // 4, session.sizes.milliseconds
    for call in CALLS:
        recipe = f"{call.dtype}[{count}] {call.distribution} profile={call.profile}"
        for target in session.results.vector_targets:
            session.add(call.name, product(target), kernels, "whole", target, recipe, milliseconds)
        session.add(
            call.name, PEER, frameworks[call.framework], "call", call.name, count, milliseconds
        )
    session.run(session.sizes.rounds)


def _prepare(framework: Any, call: Call, count: int) -> Callable[[], Any]:
    """JAX and TensorFlow have no buffer, and get a new key or seed in its place."""
    seeds = itertools.count()
    if call.framework == "torch":
        framework.set_num_threads(1)
        out = framework.zeros(count, dtype=getattr(framework, call.dtype))
        return lambda: call.run(framework, count, out)
    if call.framework == "numpy":
        random = framework.random
        engine = random.Philox(key=1) if call.profile == "numpy" else random.PCG64(1)
        generator = random if call.profile == "numpy-legacy" else random.Generator(engine)
        out = framework.ones(count, call.dtype)
        return lambda: call.run(generator, count, out)
    if call.framework == "tensorflow":
        return lambda: call.run(framework.random, count, [next(seeds), 0])
    framework.config.update("jax_platforms", "cpu")
    framework.config.update("jax_cpu_enable_async_dispatch", False)
    with framework.threefry_partitionable(call.profile == "jax"):
        draw = framework.jit(
            lambda seed: call.run(framework.random, count, framework.random.key(seed))
        )
        compiled = draw.lower(0).compile()
    return lambda: compiled(next(seeds)).block_until_ready()


def _answer_as(name: str) -> None:
    try:
        framework = importlib.import_module(name)
    except ImportError as error:
        print(MISSING + " ".join(str(error).split()))
        return

    @functools.cache
    def prepare(row: str, count: int) -> Callable[[], Any]:
        draw = _prepare(framework, next(call for call in CALLS if call.name == row), count)
        if len(draw()) != count:
            raise BenchmarkError(f"the peer did not make {count} values of {row}")
        return draw

    def measure(row: str, count: str, milliseconds: str) -> float:
        return int(count) / seconds_per_call(prepare(row, int(count)), int(milliseconds))

    answer_requests(framework.__version__, measure)


if __name__ == "__main__":
    _answer_as(sys.argv[1])
