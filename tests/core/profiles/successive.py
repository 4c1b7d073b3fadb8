"""The frameworks' generators that keep a state, each as random calls one after another."""

import ctypes
import functools
import math
import subprocess
import sysconfig
import tempfile
import warnings
from pathlib import Path
from typing import ClassVar

import numpy as np
from picking import COMPLEX, FLOATS, SIGNED, UNSIGNED, Case, limits, signed

INTEGERS = [*SIGNED, *UNSIGNED, "bool"]
TORCH_REALS = [*FLOATS, *SIGNED, "uint8"]


class Generator:
    """A subclass has a method for each distribution in OFFERED, which gives a Case's values."""

    offset = 0

    def call(self, distribution, dtype):
        text, wanted, *scale = getattr(self, distribution)(dtype)
        fields = f"seed={self.seed} offset={self.offset} profile={self.profile}"
        return Case(text, fields, np.asarray(wanted), *scale)


def from_torch(tensor):
    import torch

    tensor = tensor.cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("bfloat16")
    return tensor.numpy()


class Torch(Generator):
    OFFERED: ClassVar = {
        "uniform": [*FLOATS, *COMPLEX, *INTEGERS],
        "normal": FLOATS + COMPLEX,
        "truncated_normal": FLOATS,
        "exponential": FLOATS,
        "bernoulli": [*TORCH_REALS, "bool"],
        "categorical": ["int64"],
        "permutation": TORCH_REALS,
    }
    profile = "torch"
    device = "cpu"

    def __init__(self, pick):
        import torch

        self.pick, self.seed = pick, pick.choice([int, signed])(pick.word())
        torch.manual_seed(self.seed)

    def fill(self, dtype, method, *arguments):
        import torch

        tensor = torch.empty(self.pick.shape(), dtype=getattr(torch, dtype), device=self.device)
        return from_torch(getattr(tensor, method)(*arguments))

    def uniform(self, dtype):
        if dtype in FLOATS + COMPLEX:
            low, high = self.pick.float_range(dtype)
            return f"uniform({low},{high})", self.fill(dtype, "uniform_", low, high)
        # A bound must be an int64. Only for that dtype can None stand for 2^63.
        least, end = (0, 2**63 - 1) if dtype == "uint64" else limits(dtype)
        low, high = self.pick.integer_range(least, end)
        values = self.fill(dtype, "random_", low, None if high == 2**63 else high)
        return f"uniform({low},{high})", values

    def normal(self, dtype):
        mean, stddev = self.pick.moments(dtype)
        values = self.fill(dtype, "normal_", mean, stddev)
        return f"normal({mean},{stddev})", values, stddev + abs(mean)

    def truncated_normal(self, dtype):
        import torch

        stddev = 1.0 if self.pick.fixed_count else 10 ** self.pick.uniform(-2, 2)
        mean = 0.0 if self.pick.fixed_count else self.pick.uniform(-1, 1) * stddev
        low, high = (mean + stddev * bound for bound in self.pick.truncation())
        tensor = torch.empty(self.pick.shape(), dtype=getattr(torch, dtype))
        with warnings.catch_warnings(action="ignore"):  # Of bounds in a tail.
            torch.nn.init.trunc_normal_(tensor, mean, stddev, low, high)
        text = f"truncated_normal({mean},{stddev},{low},{high})"
        return text, from_torch(tensor), stddev + abs(mean)

    def exponential(self, dtype):
        rate = 1.0 if self.pick.fixed_count else self.pick.real(dtype)
        return f"exponential({rate})", self.fill(dtype, "exponential_", rate), 1 / rate

    def bernoulli(self, dtype):
        import torch

        if self.profile != "torch" or self.pick.random() < 0.5:
            p = self.pick.probability()
            return f"bernoulli({p})", self.fill(dtype, "bernoulli_", p)
        p = [self.pick.probability() for _ in range(self.pick.randint(1, 9))]
        tensor = torch.empty(self.pick.randint(1, 300), len(p), dtype=getattr(torch, dtype))
        chances = torch.tensor(p, dtype=torch.float64 if dtype == "float64" else torch.float32)
        return f"bernoulli({p})", from_torch(tensor.bernoulli_(chances))

    def categorical(self, _dtype):
        import torch

        pick = self.pick
        length, samples = pick.choice([1, 3, 40, 1500]), pick.choice([1, 1, 2, 3, 700])

        def row():
            return [*(pick.choice([0, pick.random()]) for _ in range(length - 1)), 0.5]

        weights = pick.choice([row(), [row() for _ in range(pick.randint(1, 3))]])
        return f"categorical({weights})", torch.multinomial(torch.tensor(weights), samples, True)

    def permutation(self, dtype):
        import torch

        count = self.pick.permutation_size(dtype)
        return "permutation", from_torch(torch.randperm(count, dtype=getattr(torch, dtype)))


@functools.cache
def kernel_on_host():
    """cuda_on_host.cc, compiled with the headers of NVIDIA's Python packages."""
    headers = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "include")
    source = Path(__file__).with_name("cuda_on_host.cc")
    flags = ["-O1", "-shared", "-fPIC", "-ffp-contract=off", f"-isystem{headers}"]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        subprocess.run(["c++", *flags, source, "-o", library], check=True)
        launch = ctypes.CDLL(str(library)).Launch
    integers, reals = [ctypes.c_uint64] * 5, [ctypes.c_double] * 2
    launch.argtypes = [ctypes.c_char_p, *integers, *reals, ctypes.c_void_p]
    launch.restype = ctypes.c_uint64
    return launch


class TorchCuda(Torch):
    """PyTorch on a GPU. Without one, its kernel runs on the host, for a GPU of some small size."""

    OFFERED: ClassVar = {name: Torch.OFFERED[name] for name in ("uniform", "normal", "bernoulli")}
    device = "cuda"

    @staticmethod
    def reference():
        import torch

        if torch.cuda.is_available():
            return torch.cuda.get_device_name()
        return "cuRAND's device header, compiled for the host"

    def __init__(self, pick):
        import torch

        super().__init__(pick)
        self.sms, self.threads = pick.choice([(1, 256), (3, 1536), (2, 1000), (132, 2048)])
        self.next_offset = self.offset = 4 * pick.choice([0, pick.word(34)])
        if torch.cuda.is_available():
            gpu = torch.cuda.get_device_properties(0)
            self.sms, self.threads = gpu.multi_processor_count, gpu.max_threads_per_multi_processor
            torch.cuda.default_generators[0].set_offset(self.offset)
        self.profile = f"torch-cuda(sms={self.sms},threads_per_sm={self.threads})"

    def launch(self, kind, dtype, count, scale=1.0, shift=0.0):
        out = np.empty(count, dtype)
        where = self.seed % 2**64, self.next_offset, count, self.sms, self.threads
        name = f"{kind} {out.dtype.name}".encode()
        self.next_offset = kernel_on_host()(name, *where, scale, shift, out.ctypes.data)
        return out

    def fill(self, dtype, method, *arguments):
        import torch

        if torch.cuda.is_available():
            return super().fill(dtype, method, *arguments)
        shape = self.pick.shape()
        part = np.zeros(0, dtype).real.dtype
        count = math.prod(shape) * (2 if dtype in COMPLEX else 1)
        working = "float64" if part == "float64" else "float32"
        if method == "uniform_":
            low, high = np.array(arguments, working).astype(part)
            values = self.launch("uniform", working, count, float(high - low), float(low))
            values = np.where(values.astype(part) == high, low, values.astype(part))
        elif method == "normal_":
            stddev = arguments[1] / (math.sqrt(2) if dtype in COMPLEX else 1)
            values = self.launch("normal", working, count, stddev, arguments[0])
        elif method == "bernoulli_":
            values = self.launch("uniform", working, count) < np.array(arguments[0], working)
        else:
            low, high = arguments[0], 2**63 if arguments[1] is None else arguments[1]
            words = self.launch("bits", "uint64" if high - low >= 2**28 else "uint32", count)
            values = words if high - low == 2**64 else words.astype(object) % (high - low) + low
        return values.astype(part).view(dtype).reshape(shape)


class NumPyDefault(Generator):
    OFFERED: ClassVar = {
        "uniform": ["float32", "float64", *INTEGERS],
        "bits": ["uint64"],
        "normal": ["float32", "float64"],
        "exponential": ["float32", "float64"],
        "categorical": SIGNED + UNSIGNED,
        "choice": FLOATS + INTEGERS,
        "permutation": SIGNED + UNSIGNED,
    }
    profile = "numpy-default"

    def __init__(self, pick):
        self.pick, self.seed = pick, pick.word()
        self.offset = pick.choice([0, pick.word(63)])
        self.random = np.random.default_rng(self.seed)
        self.random.bit_generator.advance(self.offset)

    def integers(self, *arguments):
        return self.random.integers(*arguments)

    def bits(self, _dtype):
        return "bits", self.random.bit_generator.random_raw(self.pick.shape())

    def uniform(self, dtype):
        if dtype == "float32":
            return "uniform", self.random.random(self.pick.shape(), np.float32)
        if dtype == "float64":
            low, high = self.pick.float_range(dtype)
            return f"uniform({low},{high})", self.random.uniform(low, high, self.pick.shape())
        low, high = self.pick.integer_range(*limits(dtype))
        return f"uniform({low},{high})", self.integers(low, high, self.pick.shape(), dtype)

    def normal(self, dtype):
        if dtype == "float32":
            return "normal", self.random.standard_normal(self.pick.shape(), np.float32), 1
        mean, stddev = self.pick.moments(dtype)
        values = self.random.normal(mean, stddev, self.pick.shape())
        return f"normal({mean},{stddev})", values, stddev + abs(mean)

    def exponential(self, dtype):
        shape = self.pick.shape()
        if dtype == "float32":
            return "exponential", self.random.standard_exponential(shape, np.float32), 1
        if self.pick.fixed_count or self.pick.random() < 0.3:
            return "exponential", self.random.standard_exponential(shape), 1
        x = self.pick.real(dtype)
        text, scale = self.pick.choice([(f"scale={x}", x), (f"rate={x}", 1 / x)])
        return f"exponential({text})", self.random.exponential(scale, shape), scale

    def categorical(self, dtype):
        p = self.pick.probabilities(min(self.pick.list_length(), limits(dtype)[1]))
        indices = self.random.choice(len(p), self.pick.shape(), p=p)
        return f"categorical(p={p.tolist()})", np.asarray(indices, dtype)

    def choice(self, dtype):
        end = 2 if dtype == "bool" else 128
        values = [self.pick.randrange(end) for _ in range(self.pick.list_length())]
        p = self.pick.choice([None, self.pick.probabilities(len(values))])
        text = f"choice({values})" if p is None else f"choice({values},p={p.tolist()})"
        return text, self.random.choice(np.array(values, dtype), self.pick.shape(), p=p)

    def permutation(self, dtype):
        count = self.pick.permutation_size(dtype)
        return "permutation", self.random.permutation(count).astype(dtype)


class NumPyPhilox(NumPyDefault):
    def __init__(self, pick):
        self.pick, self.seed, seed2 = pick, pick.word(), pick.word()
        self.offset = pick.choice([0, pick.word()])
        self.profile = f"numpy(seed2={seed2})"
        bits = np.random.Philox(key=self.seed + (seed2 << 64), counter=self.offset)
        self.random = np.random.Generator(bits)


class NumPyLegacy(NumPyDefault):
    OFFERED: ClassVar = {
        "uniform": ["float64", *INTEGERS],
        "normal": ["float64"],
        "exponential": ["float64"],
        "categorical": SIGNED + UNSIGNED,
        "choice": FLOATS + INTEGERS,
        "permutation": SIGNED + UNSIGNED,
    }
    profile = "numpy-legacy"

    def __init__(self, pick):
        self.pick, self.seed = pick, pick.word(32)
        self.random = np.random
        np.random.seed(self.seed)

    def integers(self, *arguments):
        return np.random.randint(*arguments)


GENERATORS = {
    "torch": Torch,
    "torch-cuda": TorchCuda,
    "numpy-default": NumPyDefault,
    "numpy-legacy": NumPyLegacy,
    "numpy": NumPyPhilox,
}
