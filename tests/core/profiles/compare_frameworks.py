"""Compares random profile requests with the real frameworks. Run by scripts/compare-frameworks."""

import argparse
import collections
import ctypes
import ctypes.util
import functools
import math
import os
import random
import subprocess
import sys

# The profiles follow the frameworks on a CPU with AVX2 and FMA.
os.environ.setdefault("ATEN_CPU_CAPABILITY", "avx2")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_max_isa=AVX2")
os.environ.update(JAX_PLATFORMS="cpu", TF_CPP_MIN_LOG_LEVEL="3")

import numpy as np
import successive
from picking import COMPLEX, FLOATS, SIGNED, UNSIGNED, WIDE, Case, Picker, limits, signed

# For a close recipe, |got - want| <= tolerance * (stddev + |mean| + |want|).
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-6, "float64": 1e-14}
JAX_FLOAT64_TOLERANCE = 1e-10  # Its own erfinv loses digits in the tails.
CUDA_FLOAT32_TOLERANCE = 1e-5  # A GPU's sine and cosine are approximate.
SCRIPT_CALLS = 10


def from_tensorflow(tensor):
    import tensorflow as tf

    # Its own conversion of bfloat16 fails with this NumPy.
    return np.asarray(tf.bitcast(tensor, f"int{8 * tensor.dtype.size}")).view(tensor.dtype.name)


def tensorflow_case(pick, distribution, dtype):
    import tensorflow as tf

    shape, seeds = pick.shape(), [pick.word(), pick.word()]
    fields = f"seed={signed(seeds[0])} profile=tensorflow(seed2={signed(seeds[1])})"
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

    x64 = "64" in dtype.removeprefix("complex64") or dtype == "complex128" or pick.random() < 0.5
    partitionable = bool(pick.fixed_count) or pick.random() < 0.5
    jax.config.update("jax_enable_x64", x64)
    jax.config.update("jax_threefry_partitionable", partitionable)
    shape, seed = pick.shape(), signed(pick.word())
    key, path, splits = jax.random.key(seed), [], []
    for _ in range(pick.randrange(3)):
        splits.append(pick.choice([0, pick.randint(1, 5)]))
        if splits[-1]:
            path.append(pick.randrange(splits[-1]))
            key = jax.random.split(key, splits[-1])[path[-1]]
        else:
            path.append(pick.word(32))
            key = jax.random.fold_in(key, np.uint32(path[-1]))
    old = "" if partitionable else f",splits={splits},partitionable=false"
    fields = f"seed={seed} profile=jax(key_path={path}{old},x64={x64})"
    scale = 1 if "normal" in distribution else None
    if distribution == "permutation":
        wanted = jax.random.permutation(key, np.arange(pick.permutation_size(dtype), dtype=dtype))
    elif distribution == "bernoulli":
        p = pick.probability()
        wanted, distribution = jax.random.bernoulli(key, np.float32(p), shape), f"bernoulli({p})"
    elif distribution == "truncated_normal":
        low, high = pick.truncation()
        wanted = jax.random.truncated_normal(key, low, high, shape, dtype)
        distribution = f"truncated_normal(0,1,{low},{high})"
    elif distribution != "uniform":
        wanted = getattr(jax.random, distribution)(key, shape, dtype)
    elif dtype in FLOATS:
        low, high = pick.float_range(dtype)
        wanted = jax.random.uniform(key, shape, dtype, low, high)
        distribution = f"uniform({low},{high})"
    else:
        least, end = limits(dtype)
        is_widest = ("64" if x64 else "32") in dtype  # Then no type holds `end`.
        low, high = pick.integer_range(least, end - is_widest)
        bound = np.dtype(dtype).type if is_widest else int
        wanted = jax.random.randint(key, shape, bound(low), bound(high), dtype)
        distribution = f"uniform({low},{high})"
    return Case(distribution, fields, np.asarray(wanted), scale)


def first_call(start, pick, distribution, dtype):
    return start(pick).call(distribution, dtype)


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
            "normal": FLOATS + COMPLEX,
            "truncated_normal": FLOATS,
            "permutation": SIGNED + UNSIGNED,
        },
    ),
    **{
        name: (functools.partial(first_call, start), start.OFFERED)
        for name, start in successive.GENERATORS.items()
    },
    "curand": (curand_case, {"uniform": ["float32"], "bits": ["uint32"]}),
}


def compare(command, case, tally, recipe=None):
    """Adds the case to the tally, and says so if it differs."""
    wanted = np.asarray(case.wanted)
    recipe = recipe or f"{wanted.dtype.name}{list(wanted.shape)} {case.distribution} {case.fields}"
    run = subprocess.run([command, "gen", "--recipe", recipe, "-o", "-"], capture_output=True)
    if run.returncode != 0 or len(run.stdout) != wanted.nbytes:
        print(f"FAILED {recipe}: {run.stderr.decode().strip()}")
        tally["failed"] += 1
        return
    wanted = wanted.reshape(-1).view(wanted.real.dtype)
    got = np.frombuffer(run.stdout, wanted.dtype)
    same = passing = got.view(f"u{got.itemsize}") == wanted.view(f"u{got.itemsize}")
    if case.scale is not None:
        error = np.abs(got.astype(float) - wanted.astype(float))
        tolerance = TOLERANCES[got.dtype.name]
        if "profile=jax" in recipe and got.dtype == np.float64:
            tolerance = JAX_FLOAT64_TOLERANCE
        if "profile=torch-cuda" in recipe and got.dtype == np.float32:
            tolerance = CUDA_FLOAT32_TOLERANCE
        passing = error <= tolerance * (case.scale + np.abs(wanted.astype(float)))
        tally["worst"] = max(tally["worst"], error.max(initial=0) / case.scale)
    tally.update(elements=got.size, identical=int(same.sum()))
    if not passing.all():
        i = np.argmin(passing)
        print(f"FAILED {recipe}: element {i} is {got[i]}, not {wanted[i]}")
        tally["failed"] += 1


def compare_script(command, start, pick, tally):
    """A cursor follows mixed calls, and the command makes each again from its recipe alone."""
    import tensorwell as tw

    generator = start(pick)
    cursor = tw.Cursor(generator.seed, profile=generator.profile, offset=generator.offset)
    for _ in range(SCRIPT_CALLS):
        distribution = pick.choice(list(start.OFFERED))
        dtype = pick.choice(start.OFFERED[distribution])
        case = generator.call(distribution, dtype)
        drawn = cursor.draw(np.shape(case.wanted), dtype, case.distribution)
        compare(command, case, tally, drawn.recipe)


def report(tally, profile, what, dtype=""):
    print(
        f"{profile:20} {what:17} {dtype:10} {tally['elements']:9} elements, "
        f"{tally['identical'] / max(tally['elements'], 1):9.4%} identical, "
        f"worst error {tally['worst']:.2g}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(prog="compare-frameworks", description=__doc__)
    parser.add_argument("profiles", nargs="*", help=f"any of {', '.join(PROFILES)} (default: all)")
    parser.add_argument("--command", default="build/bin/tensorwell", help="the program to test")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32), help="default: fresh")
    parser.add_argument("--cases", type=int, default=10, help="for each dtype and distribution")
    parser.add_argument("--scripts", type=int, default=50, help="of ten calls, for each profile")
    parser.add_argument(
        "--errors", action="store_true", help="measure only the close recipes, 10^6 values a case"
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
        if profile == "torch-cuda":
            print(f"torch-cuda: compared with {successive.TorchCuda.reference()}")
        make_case, offered = PROFILES[profile]
        pick = Picker(f"{arguments.seed} {profile}")
        pick.fixed_count = 10**6 if arguments.errors else None
        for distribution, dtypes in offered.items():
            if arguments.errors and "normal" not in distribution and distribution != "exponential":
                continue
            for dtype in dtypes:
                tally = collections.Counter()
                for _ in range(arguments.cases):
                    compare(arguments.command, make_case(pick, distribution, dtype), tally)
                report(tally, profile, distribution, dtype)
                failed += tally["failed"]
                passed += arguments.cases - tally["failed"]
        if profile in successive.GENERATORS and arguments.scripts and not arguments.errors:
            tally = collections.Counter()
            for _ in range(arguments.scripts):
                compare_script(arguments.command, successive.GENERATORS[profile], pick, tally)
            report(tally, profile, "scripts")
            failed += tally["failed"]
            passed += SCRIPT_CALLS * arguments.scripts - tally["failed"]
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
