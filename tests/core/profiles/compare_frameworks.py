"""Compares random profile requests with the real frameworks. Run by scripts/compare-frameworks."""

import argparse
import collections
import ctypes
import ctypes.util
import dataclasses
import math
import os
import random
import subprocess
import sys

# The profiles follow the frameworks on a CPU with AVX2 and FMA.
os.environ.setdefault("ATEN_CPU_CAPABILITY", "avx2")
os.environ.update(JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="", TF_CPP_MIN_LOG_LEVEL="3")

import ml_dtypes
import numpy as np

FLOATS = ["float16", "bfloat16", "float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
WIDE = ["int32", "int64", "uint32", "uint64"]

# For a close recipe, |got - want| <= tolerance * (stddev + |mean| + |want|).
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-6, "float64": 1e-14}
JAX_FLOAT64_TOLERANCE = 1e-10  # Its own erfinv loses digits in the tails.


@dataclasses.dataclass
class Case:
    """A request, and the framework's answer to it."""

    distribution: str
    fields: str  # The rest of the recipe.
    wanted: np.ndarray
    scale: float | None = None  # stddev + |mean| for a close recipe.


class Picker(random.Random):
    """Random arguments, with many of them at the edges."""

    fixed_count = None  # Set to measure standard distributions on this many elements.

    def word(self, bits=64):
        top = 2**bits
        near = self.randrange(300)
        return self.choice([near, top - 1 - near, top // 2 + near, self.randrange(top)])

    def shape(self):
        if self.fixed_count:
            return (self.fixed_count,)
        sizes = [(), (self.randint(0, 40),), (self.randint(1, 30000),)]
        ranked = [tuple(self.randint(1, 12) for _ in range(rank)) for rank in (2, 3, 4)]
        return self.choice(sizes + ranked)

    def real(self, dtype):
        """A positive number, sometimes a hair from a tie between two values of the dtype."""
        value = 10 ** self.uniform(-3, 3)
        if dtype != "float64" and self.random() < 0.3:
            step = 2.0 ** (math.floor(math.log2(value)) - ml_dtypes.finfo(dtype).nmant)
            return (value // step + 0.5 + self.choice([-1e-7, 0, 1e-7])) * step
        return value

    def float_range(self, dtype):
        bounds = [self.real(dtype) * self.choice([-1, 1]) for _ in range(2)]
        return self.choice([(0.0, 1.0), sorted(bounds), sorted(bounds)])

    def moments(self, dtype):
        if self.fixed_count or self.random() < 0.3:
            return 0.0, 1.0
        return self.uniform(-1, 1) * self.real(dtype), self.real(dtype)

    def integer_range(self, least, end):
        """low and high, with least <= low < high <= end."""
        power = 2 ** self.randint(0, (end - least).bit_length())
        span = self.choice([power - 1, power, power + 1, self.randint(1, power), 2**28])
        span = max(1, min(span, end - least))
        low = self.choice([least, end - span, self.randint(least, end - span)])
        return low, low + span

    def permutation_size(self, dtype):
        greatest = 2 ** (ml_dtypes.finfo(dtype).nmant + 1) if dtype in FLOATS else limits(dtype)[1]
        return min(greatest, self.choice([0, 1, 2, 1625, 1626, self.randint(1, 50000)]))


def limits(dtype):
    return (0, 2) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1)


def signed(word):
    return word - 2**64 if word >= 2**63 else word


def counter_fields(counter):
    return f"stream={counter >> 64} offset={counter % 2**64}"


def from_tensorflow(tensor):
    import tensorflow as tf

    # Its own conversion of bfloat16 fails with this NumPy.
    return np.asarray(tf.bitcast(tensor, f"int{8 * tensor.dtype.size}")).view(tensor.dtype.name)


def tensorflow_case(pick, distribution, dtype):
    import tensorflow as tf

    shape, seeds = pick.shape(), [pick.word(), pick.word()]
    fields = f"seed={seeds[0]} profile=tensorflow(seed2={signed(seeds[1])})"
    common = {"seed": tf.constant([signed(s) for s in seeds], tf.int64), "dtype": dtype}
    if distribution == "bits":
        wanted = tf.random.stateless_uniform(shape, minval=None, maxval=None, **common)
        return Case("bits", fields, from_tensorflow(wanted))
    if distribution == "uniform":
        if dtype in FLOATS:
            low, high = pick.float_range(dtype)
        else:
            low, high = pick.integer_range(limits(dtype)[0], limits(dtype)[1] - 1)
        wanted = tf.random.stateless_uniform(shape, minval=low, maxval=high, **common)
        return Case(f"uniform({low},{high})", fields, from_tensorflow(wanted))
    mean, stddev = pick.moments(dtype)
    draw = getattr(tf.random, f"stateless_{distribution}")
    wanted = from_tensorflow(draw(shape, mean=mean, stddev=stddev, **common))
    return Case(f"{distribution}({mean},{stddev})", fields, wanted, stddev + abs(mean))


def tensorflow_stateful_case(pick, distribution, dtype):
    import tensorflow as tf

    shape, calls = pick.shape(), pick.randint(1, 3)
    global_seed, op_seed = pick.word(31) % (2**31 - 2) + 1, pick.word(31)
    scale = None
    if distribution != "uniform":
        first, second = pick.moments(dtype)
        scale = second + abs(first)
    elif dtype in FLOATS:
        first, second = pick.float_range(dtype)
    else:
        first, second = pick.integer_range(limits(dtype)[0], limits(dtype)[1] - 1)
    tf.random.set_seed(global_seed)
    for _ in range(calls):
        wanted = getattr(tf.random, distribution)(shape, first, second, dtype, seed=op_seed)
    fields = (
        f"seed={global_seed} offset={256 * math.prod(shape) * (calls - 1)} "
        f"profile=tensorflow-stateful(seed2={op_seed % (2**31 - 1)})"
    )
    return Case(f"{distribution}({first},{second})", fields, from_tensorflow(wanted), scale)


def run_in_tflite(algorithm, state, shape, dtype):
    """Runs a model that holds one rng_bit_generator."""
    import flatbuffers
    import tensorflow as tf
    from tensorflow.lite.python import schema_py_generated as schema

    def table(kind, **fields):
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    def tensor(sizes, name):
        return table("Tensor", shape=list(sizes), type=getattr(schema.TensorType, name.upper()))

    operator = table(
        "Operator",
        inputs=[0],
        outputs=[1, 2],
        builtinOptions2Type=schema.BuiltinOptions2.StablehloRngBitGeneratorOptions,
        builtinOptions2=table(
            "StablehloRngBitGeneratorOptions",
            algorithm=getattr(schema.RngAlgorithm, algorithm.upper()),
        ),
    )
    tensors = [tensor(state.shape, "uint64"), tensor(state.shape, "uint64"), tensor(shape, dtype)]
    graph = table("SubGraph", tensors=tensors, inputs=[0], outputs=[1, 2], operators=[operator])
    code = table(
        "OperatorCode",
        deprecatedBuiltinCode=schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES,
        builtinCode=schema.BuiltinOperator.STABLEHLO_RNG_BIT_GENERATOR,
    )
    model = table(
        "Model", version=3, operatorCodes=[code], subgraphs=[graph], buffers=[table("Buffer")]
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = tf.lite.Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, state)
    interpreter.invoke()
    return interpreter.get_tensor(2)


def run_in_xla(algorithm, state, shape, dtype):
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla

    tf.get_logger().setLevel("ERROR")  # Each case is traced anew, on purpose.

    def draw(initial):
        return xla.rng_bit_generator(algorithm, initial, shape, tf.as_dtype(dtype))[1]

    return np.asarray(tf.function(draw, jit_compile=True)(tf.constant(state)))


def stablehlo_case(pick, _distribution, dtype):
    layout, algorithm = pick.choice(["tflite", "xla"]), pick.choice(["philox", "threefry"])
    state = [pick.word() for _ in range(pick.choice([2, 3]) if algorithm == "philox" else 2)]
    shape = tuple(max(size, 1) for size in pick.shape())
    run = run_in_xla if layout == "xla" else run_in_tflite
    # XLA makes only unsigned bits, which StableHLO casts.
    made = "u" + dtype.removeprefix("u") if layout == "xla" else dtype
    wanted = run(algorithm, np.array(state, np.uint64), shape, made).view(dtype)
    fields = (
        f"seed={state[0]} offset={state[1]} stream={state[2] if len(state) == 3 else 0} "
        f"engine={'philox4x32' if algorithm == 'philox' else 'threefry2x32'} "
        f"profile=stablehlo(layout={layout},state_words={len(state)})"
    )
    return Case("bits", fields, wanted)


def jax_case(pick, distribution, dtype):
    import jax

    jax.config.update("jax_enable_x64", True)
    shape, seed = pick.shape(), pick.word()
    key, path = jax.random.key(signed(seed)), []
    for _ in range(pick.randrange(3)):
        path.append(pick.choice([pick.randrange(4), pick.word(32)]))
        key = (
            jax.random.split(key, 4)[path[-1]]
            if path[-1] < 4
            else jax.random.fold_in(key, path[-1])
        )
    fields = f"seed={seed} profile=jax(key_path={path})"
    if distribution == "permutation":
        wanted = jax.random.permutation(key, np.arange(pick.permutation_size(dtype), dtype=dtype))
    elif distribution == "bernoulli":
        p = pick.choice([0.0, 1.0, pick.random(), pick.random()])
        wanted, distribution = jax.random.bernoulli(key, np.float32(p), shape), f"bernoulli({p})"
    elif distribution != "uniform":
        wanted = getattr(jax.random, distribution)(key, shape, dtype)
    elif dtype in FLOATS:
        low, high = pick.float_range(dtype)
        wanted = jax.random.uniform(key, shape, dtype, low, high)
        distribution = f"uniform({low},{high})"
    else:
        least, end = limits(dtype)
        low, high = pick.integer_range(least, end - (1 if "64" in dtype else 0))
        bound = np.uint64 if dtype == "uint64" else int
        wanted = jax.random.randint(key, shape, bound(low), bound(high), dtype)
        distribution = f"uniform({low},{high})"
    return Case(distribution, fields, np.asarray(wanted), 1 if distribution == "normal" else None)


def torch_case(pick, distribution, dtype):
    import torch

    seed, scale = pick.word(), None
    torch.manual_seed(seed)
    tensor = torch.empty(pick.shape(), dtype=getattr(torch, dtype))
    if distribution == "permutation":
        tensor = torch.randperm(pick.permutation_size(dtype), dtype=tensor.dtype)
    elif distribution == "normal":
        mean, stddev = pick.moments(dtype)
        tensor.normal_(mean, stddev)
        distribution, scale = f"normal({mean},{stddev})", stddev + abs(mean)
    elif dtype in FLOATS:
        low, high = pick.float_range(dtype)
        tensor.uniform_(low, high)
        distribution = f"uniform({low},{high})"
    else:
        # A bound must be an int64. Only for that dtype can None stand for 2^63.
        least, end = (0, 2**63 - 1) if dtype == "uint64" else limits(dtype)
        low, high = pick.integer_range(least, end)
        tensor.random_(low, None if high == 2**63 else high)
        distribution = f"uniform({low},{high})"
    wanted = (tensor.view(torch.int16) if dtype == "bfloat16" else tensor).numpy().view(dtype)
    return Case(distribution, f"seed={seed} profile=torch", wanted, scale)


def numpy_case(pick, distribution, dtype):
    shape, seeds = pick.shape(), [pick.word(), pick.word()]
    counter = pick.choice([0, pick.word(), pick.word(128)])
    bits = np.random.Philox(key=seeds[0] + (seeds[1] << 64), counter=counter)
    fields = f"seed={seeds[0]} {counter_fields(counter)} profile=numpy(seed2={seeds[1]})"
    if distribution == "bits":
        return Case("bits", fields, bits.random_raw(shape))
    if dtype == "float32":
        return Case("uniform", fields, np.random.Generator(bits).random(shape, np.float32))
    low, high = pick.float_range(dtype)
    return Case(
        f"uniform({low},{high})", fields, np.random.Generator(bits).uniform(low, high, shape)
    )


def numpy_legacy_case(pick, _distribution, dtype):
    seed, (low, high) = pick.word(32), pick.float_range(dtype)
    np.random.seed(seed)
    wanted = np.random.uniform(low, high, pick.shape())
    return Case(f"uniform({low},{high})", f"seed={seed} profile=numpy-legacy", wanted)


def curand_case(pick, distribution, dtype):
    library = ctypes.CDLL(ctypes.util.find_library("curand"))
    seed, offset = pick.word(), pick.choice([0, pick.word(18), pick.word(40), pick.word(63)])
    wanted = np.empty(tuple(max(size, 1) for size in pick.shape()), dtype)
    generator, philox = ctypes.c_void_p(), 161
    draw = library.curandGenerate if distribution == "bits" else library.curandGenerateUniform
    statuses = [
        library.curandCreateGeneratorHost(ctypes.byref(generator), philox),
        library.curandSetPseudoRandomGeneratorSeed(generator, ctypes.c_uint64(seed)),
        library.curandSetGeneratorOffset(generator, ctypes.c_uint64(offset)),
        draw(generator, ctypes.c_void_p(wanted.ctypes.data), ctypes.c_size_t(wanted.size)),
        library.curandDestroyGenerator(generator),
    ]
    if any(statuses):
        raise RuntimeError(f"cuRAND returned {statuses}")
    return Case(distribution, f"seed={seed} offset={offset} profile=curand", wanted)


TENSORFLOW = {"uniform": [*FLOATS, "int32", "int64"], "normal": FLOATS, "truncated_normal": FLOATS}
PROFILES = {
    "tensorflow": (tensorflow_case, {**TENSORFLOW, "bits": WIDE}),
    "tensorflow-stateful": (tensorflow_stateful_case, TENSORFLOW),
    "stablehlo": (stablehlo_case, {"bits": WIDE}),
    "jax": (
        jax_case,
        {
            "uniform": FLOATS + SIGNED + UNSIGNED,
            "bits": UNSIGNED,
            "bernoulli": ["bool"],
            "normal": FLOATS,
            "permutation": SIGNED + UNSIGNED,
        },
    ),
    "torch": (
        torch_case,
        {
            "uniform": [*FLOATS, *SIGNED, *UNSIGNED, "bool"],
            "normal": FLOATS,
            "permutation": [*FLOATS, *SIGNED, "uint8"],
        },
    ),
    "numpy": (numpy_case, {"uniform": ["float32", "float64"], "bits": ["uint64"]}),
    "numpy-legacy": (numpy_legacy_case, {"uniform": ["float64"]}),
    "curand": (curand_case, {"uniform": ["float32"], "bits": ["uint32"]}),
}


def compare(command, case, tally):
    """Adds the case to the tally, and says so if it differs."""
    wanted = np.asarray(case.wanted)
    recipe = f"{wanted.dtype.name}{list(wanted.shape)} {case.distribution} {case.fields}"
    run = subprocess.run([command, "gen", "--recipe", recipe, "-o", "-"], capture_output=True)
    if run.returncode != 0 or len(run.stdout) != wanted.nbytes:
        print(f"FAILED {recipe}: {run.stderr.decode().strip()}")
        tally["failed"] += 1
        return
    got, wanted = np.frombuffer(run.stdout, wanted.dtype), wanted.reshape(-1)
    same = passing = got.view(f"u{got.itemsize}") == wanted.view(f"u{got.itemsize}")
    if case.scale is not None:
        error = np.abs(got.astype(float) - wanted.astype(float))
        tolerance = TOLERANCES[got.dtype.name]
        if "profile=jax" in recipe and got.dtype == np.float64:
            tolerance = JAX_FLOAT64_TOLERANCE
        passing = error <= tolerance * (case.scale + np.abs(wanted.astype(float)))
        tally["worst"] = max(tally["worst"], error.max(initial=0) / case.scale)
    tally.update(elements=got.size, identical=int(same.sum()))
    if not passing.all():
        i = np.argmin(passing)
        print(f"FAILED {recipe}: element {i} is {got[i]}, not {wanted[i]}")
        tally["failed"] += 1


def main():
    parser = argparse.ArgumentParser(prog="compare-frameworks", description=__doc__)
    parser.add_argument("profiles", nargs="*", help=f"any of {', '.join(PROFILES)} (default: all)")
    parser.add_argument("--command", default="build/bin/tensorwell", help="the program to test")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32), help="default: fresh")
    parser.add_argument("--cases", type=int, default=10, help="for each dtype and distribution")
    parser.add_argument(
        "--errors", action="store_true", help="measure only standard normals, 10^6 in each case"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.profiles) - set(PROFILES):
        parser.error(f"nothing here runs {', '.join(unknown)}; use {', '.join(PROFILES)}")

    print(f"--seed {arguments.seed}")
    passed = failed = 0
    for profile in arguments.profiles or PROFILES:
        if profile == "curand" and not ctypes.util.find_library("curand"):
            print("curand: skipped, as libcurand is not installed")
            continue
        make_case, offered = PROFILES[profile]
        pick = Picker(f"{arguments.seed} {profile}")
        pick.fixed_count = 10**6 if arguments.errors else None
        for distribution, dtypes in offered.items():
            if arguments.errors and "normal" not in distribution:
                continue
            for dtype in dtypes:
                tally = collections.Counter()
                for _ in range(arguments.cases):
                    compare(arguments.command, make_case(pick, distribution, dtype), tally)
                print(
                    f"{profile:20} {distribution:17} {dtype:9} {tally['elements']:9} elements, "
                    f"{tally['identical'] / max(tally['elements'], 1):9.4%} identical, "
                    f"worst error {tally['worst']:.2g}",
                    flush=True,
                )
                failed += tally["failed"]
                passed += arguments.cases - tally["failed"]
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
