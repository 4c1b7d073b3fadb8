"""The workers for the peers that Python can call: `python -m benchmarks.python_peers PEER`.

A peer offers every way that it has to do a work. All are tried, and the fastest is measured.
"""

import ctypes
import functools
import itertools
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from . import works
from .workers import MISSING, BenchmarkError, answer_requests
from .works import Work

# Makes new values, and returns them in anything that NumPy can read.
Fill = Callable[[], Any]


class Peer(ABC):
    description: str
    compiles = False  # On a fill's first call, which is then not timed.

    @abstractmethod
    def fills(self, work: Work, count: int) -> list[Fill]: ...


@functools.cache
def _memory(size: int) -> Any:
    import numpy as np

    memory = np.ones(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


def _buffer(work: Work, count: int) -> Any:
    """Reused bytes, aligned and touched as tensorwell's are."""
    return _memory(count * work.element_bytes)


class NumPy(Peer):
    def __init__(self, engine: str) -> None:
        import numpy as np

        self._generator = np.random.Generator(getattr(np.random, engine)(42))
        self.description = f"{np.__version__}, {engine}"

    def fills(self, work: Work, count: int) -> list[Fill]:
        generator = self._generator
        if work in works.NARROW_FLOATS:
            return []
        if work in works.LAWS:
            return [self._law(work, count)]
        if work == works.BITS:
            return [lambda: generator.bit_generator.random_raw(count // 2).view("uint32")]
        if work in (works.INT32, works.INT8):
            return [lambda: generator.integers(0, 100, count, work.dtype)]
        if work.family == "beta":
            return [lambda: generator.beta(2, 3, count)]
        if work.family == "poisson":
            return [lambda: generator.poisson(40, count)]
        methods: dict[str, Callable[..., Any]] = {
            "uniform": generator.random,
            "normal": generator.standard_normal,
            "gamma": functools.partial(generator.standard_gamma, 2.5),
        }
        method = methods[work.family]
        out = _buffer(work, count).view(work.dtype)
        return [lambda: method(dtype=work.dtype, out=out)]

    def _law(self, work: Work, count: int) -> Fill:
        import numpy as np

        generator = self._generator
        shape = (count // work.row, work.row)
        indices = np.broadcast_to(np.arange(work.row), shape).copy()
        singles = np.empty(count, np.float32)

        def rounded() -> Any:
            generator.standard_normal(dtype=np.float32, out=singles)
            np.rint(np.multiply(singles, 30, out=singles), out=singles)
            return singles.clip(-128, 127, out=singles).astype(np.int8)

        laws: dict[Work, Fill] = {
            works.LOGNORMAL: lambda: generator.lognormal(0, 0.5, count),
            works.FEW_TRIALS: lambda: generator.binomial(10, 0.3, count),
            works.MANY_TRIALS: lambda: generator.binomial(1000, 0.3, count),
            works.ZIPF: lambda: generator.zipf(1.5, count),
            works.DIRICHLET: lambda: generator.dirichlet([2.5] * work.row, shape[0]).ravel(),
            works.CHOICE: lambda: generator.choice([-1.0, 0, 1], count, p=[0.25, 0.5, 0.25]),
            works.PERMUTED: lambda: generator.permuted(indices, axis=1, out=indices).ravel(),
            works.ROUNDED: rounded,
            works.BOUNDED: lambda: generator.uniform(0, [1, 1, 3, 3], shape).ravel(),
        }
        return laws[work]


class Torchao(Peer):
    def __init__(self) -> None:
        import torch
        import torchao

        torch.set_num_threads(1)
        self.description = f"{torch.__version__} and {torchao.__version__}"

    def fills(self, work: Work, count: int) -> list[Fill]:
        import torch
        from torchao.prototype.mx_formats.mx_tensor import to_mx

        def fill() -> Any:
            source = torch.randn(count // work.row, work.row)
            _, data = to_mx(source, torch.float4_e2m1fn_x2, 32)
            return source.flatten()[: 2 * data.numel()]

        return [fill]


class Torch(Peer):
    def __init__(self) -> None:
        import torch

        torch.set_num_threads(1)
        self.description = torch.__version__

    def fills(self, work: Work, count: int) -> list[Fill]:
        import torch

        if work.dtype.startswith("float8") or work in (works.BETA64, works.POISSON64):
            return []
        memory = torch.from_numpy(_buffer(work, count))
        if work == works.BITS:
            pairs = memory.view(torch.int64)
            return [lambda: pairs.random_(-(2**63), None).view(torch.uint32)]
        out = memory.view(getattr(torch, work.dtype))
        if work in (works.INT32, works.INT8):
            return [lambda: out.random_(0, 100)]
        if work == works.POISSON:
            rates = torch.full((count,), 40.0)
            return [lambda: torch.poisson(rates)]
        if work == works.GAMMA:
            return [functools.partial(torch.distributions.Gamma(2.5, 1.0).sample, (count,))]
        if work == works.BETA:
            return [functools.partial(torch.distributions.Beta(2.0, 3.0).sample, (count,))]
        return [out.uniform_ if work.family == "uniform" else out.normal_]


class Jax(Peer):
    compiles = True

    def __init__(self) -> None:
        import jax

        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        self.description = jax.__version__

    def fills(self, work: Work, count: int) -> list[Fill]:
        from jax import random

        samplers: dict[Work, Callable[..., Any]] = {
            works.BITS: random.bits,
            works.UNIFORM: random.uniform,
            works.UNIFORM64: random.uniform,
            works.INT32: functools.partial(random.randint, minval=0, maxval=100),
            works.NORMAL: random.normal,
            works.NORMAL64: random.normal,
            works.GAMMA: functools.partial(random.gamma, a=2.5),
            works.BETA: functools.partial(random.beta, a=2.0, b=3.0),
            works.POISSON: functools.partial(random.poisson, lam=40.0),
        }
        if work not in samplers:
            return []
        # "rbg" is XLA's Philox. It gains nothing where every element splits a key of its own.
        engines = ["threefry2x32"] if work.rejects else ["threefry2x32", "rbg"]
        return [self._compile(samplers[work], engine, work.dtype, count) for engine in engines]

    @staticmethod
    def _compile(sampler: Callable[..., Any], engine: str, dtype: str, count: int) -> Fill:
        import jax

        def make(seed: int, _recycled: Any) -> Any:
            return sampler(jax.random.key(seed, impl=engine), shape=(count,), dtype=dtype)

        # Donating the last result lets XLA write over it.
        compiled = jax.jit(make, donate_argnums=1, keep_unused=True)
        seeds = itertools.count()
        out = jax.numpy.zeros(count, dtype)

        def fill() -> Any:
            nonlocal out
            out = compiled(next(seeds), out).block_until_ready()
            return out

        return fill


class TensorFlow(Peer):
    compiles = True

    def __init__(self) -> None:
        import tensorflow as tf

        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self.description = tf.__version__

    def fills(self, work: Work, count: int) -> list[Fill]:
        import tensorflow as tf

        random = tf.random
        samplers: dict[Work, Callable[..., Any]] = {
            works.BITS: functools.partial(random.stateless_uniform, minval=None, maxval=None),
            works.UNIFORM: random.stateless_uniform,
            works.UNIFORM64: random.stateless_uniform,
            works.INT32: functools.partial(random.stateless_uniform, minval=0, maxval=100),
            works.NORMAL: random.stateless_normal,
            works.NORMAL64: random.stateless_normal,
            works.GAMMA: functools.partial(random.stateless_gamma, alpha=2.5),
            works.POISSON: functools.partial(random.stateless_poisson, lam=40.0),
        }
        if work not in samplers:
            return []
        seeds = (tf.constant([seed, 0]) for seed in itertools.count())

        def make(seed: Any) -> Any:
            return samplers[work](shape=[count], seed=seed, dtype=tf.as_dtype(work.dtype))

        def with_new_seed(function: Callable[[Any], Any]) -> Fill:
            return lambda: function(next(seeds))

        return [
            with_new_seed(tf.function(make, jit_compile=use_xla, autograph=False))
            for use_xla in ([False] if work.rejects else [False, True])
        ]


class Mkl(Peer):
    """Calls oneMKL's C functions. The numbers are those of mkl_vsl_defines.h."""

    SFMT19937 = 13 << 20
    ARS5 = 15 << 20
    PHILOX4X32X10 = 16 << 20

    def __init__(self, engine: int) -> None:
        files = metadata.files("mkl") or []
        path = next(file.locate() for file in files if file.name.startswith("libmkl_rt.so"))
        self._library = ctypes.CDLL(str(path))
        self._stream = ctypes.c_void_p()
        self._call("vslNewStream", ctypes.byref(self._stream), engine, 42)
        self.fills(works.UNIFORM, 16)[0]()
        # It loads the kernels that it has chosen for this CPU.
        kernels = set(re.findall(r"libmkl_vml_\w+", Path("/proc/self/maps").read_text()))
        self.description = f"{metadata.version('mkl')}, with the kernels of `{' '.join(kernels)}`"

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise BenchmarkError(f"oneMKL's {function} returned {status}")

    def fills(self, work: Work, count: int) -> list[Fill]:
        single, double = ctypes.c_float, ctypes.c_double
        # The function, its exact methods, and its parameters.
        calls: dict[Work, tuple[str, list[int], list[Any]]] = {
            works.BITS: ("viRngUniformBits32", [0], []),
            works.UNIFORM: ("vsRngUniform", [0], [single(0), single(1)]),
            works.UNIFORM64: ("vdRngUniform", [0], [double(0), double(1)]),
            works.INT32: ("viRngUniform", [0], [0, 100]),
            works.NORMAL: ("vsRngGaussian", [1, 2], [single(0), single(1)]),
            works.NORMAL64: ("vdRngGaussian", [1, 2], [double(0), double(1)]),
            works.GAMMA: ("vsRngGamma", [0], [single(2.5), single(0), single(1)]),
            works.BETA: ("vsRngBeta", [0], [single(2), single(3), single(0), single(1)]),
            works.POISSON: ("viRngPoisson", [0], [double(40)]),
        }
        if work not in calls:
            return []
        function, methods, parameters = calls[work]
        out = _buffer(work, count).view(work.dtype)
        address = ctypes.c_void_p(out.ctypes.data)

        def fill(method: int) -> Any:
            self._call(function, method, self._stream, count, address, *parameters)
            return out

        return [functools.partial(fill, method) for method in methods]


class Dgen(Peer):
    def __init__(self) -> None:
        import dgen_py

        self._module = dgen_py
        self.description = metadata.version("dgen-py")

    def fills(self, work: Work, count: int) -> list[Fill]:
        import numpy as np

        dgen, seeds = self._module, itertools.count()
        if work == works.UNIFORM:
            make = functools.partial(dgen.generate_uniform, count, max_threads=1)
            return [lambda: np.frombuffer(make(seed=next(seeds)), np.float32)]
        if work != works.BITS:
            return []
        out = _buffer(work, count)
        stream = dgen.Generator(size=2**50, max_threads=1, seed=42)

        def fill(write: Callable[[Any], int]) -> Any:
            return out[: write(out.data)].view(work.dtype)

        at_once = functools.partial(dgen.generate_into_buffer, max_threads=1)
        return [functools.partial(fill, write) for write in (stream.fill_chunk, at_once)]


PEERS: dict[str, Callable[[], Peer]] = {
    works.NUMPY: lambda: NumPy("PCG64"),
    works.NUMPY_PHILOX: lambda: NumPy("Philox"),
    works.TORCH: Torch,
    works.TORCHAO: Torchao,
    works.JAX: Jax,
    works.TENSORFLOW: TensorFlow,
    works.MKL_PHILOX: lambda: Mkl(Mkl.PHILOX4X32X10),
    works.MKL_ARS5: lambda: Mkl(Mkl.ARS5),
    works.MKL_SFMT: lambda: Mkl(Mkl.SFMT19937),
    works.DGEN: Dgen,
}


def _check(values: Any, work: Work, count: int) -> None:
    import numpy as np

    # NumPy cannot read PyTorch's bfloat16.
    head = values[:4096].float() if work.dtype == "bfloat16" else np.asarray(values)[:4096]
    head = np.minimum(np.asarray(head, float), work.ceiling)
    error = max(abs(head.mean() - work.mean), abs(head.std() - work.stddev))
    if len(values) != count or not error < 0.15 * work.stddev:
        raise BenchmarkError(f"the peer's {len(values)} values are not {count} of {work.name}")


def _rate(fill: Fill, work: Work, count: int, milliseconds: int, least_fills: int = 1) -> float:
    start = time.perf_counter()
    fills, seconds = 0, 0.0
    while fills < least_fills or 1000 * seconds < milliseconds:
        values = None  # So that the next result can have the last one's memory.
        values = fill()
        fills, seconds = fills + 1, time.perf_counter() - start
    _check(values, work, count)
    return fills * count / seconds


def main(name: str) -> None:
    try:
        peer = PEERS[name]()
    except (ImportError, OSError) as error:
        print(MISSING + " ".join(str(error).split()))
        return

    @functools.cache
    def fastest(work: Work, count: int) -> Fill | None:
        fills = peer.fills(work, count)
        if peer.compiles:
            for fill in fills:
                fill()
        if len(fills) > 1:
            fills.sort(key=lambda fill: -_rate(fill, work, count, 50))
        return fills[0] if fills else None

    def measure(
        dtype: str, distribution: str, count: str, milliseconds: str, fills: str = "1"
    ) -> float | None:
        known = (*works.WORKS, *works.STEP_WORKS)
        work = next(work for work in known if work.name == f"{dtype} {distribution}")
        fill = fastest(work, int(count))
        if fill is None:
            return None
        return _rate(fill, work, int(count), int(milliseconds), int(fills))

    answer_requests(peer.description, measure)


if __name__ == "__main__":
    main(sys.argv[1])
