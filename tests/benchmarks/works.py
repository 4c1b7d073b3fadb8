"""What is generated, and by whom."""

import math
from dataclasses import dataclass, replace

MIB = 2**20
GIB = 2**30
ARRAY_BYTES = 256 * MIB  # What a Python client keeps of a stream.


@dataclass(frozen=True)
class Work:
    dtype: str
    distribution: str
    element_bytes: int
    # The Python peers' output is checked against these, so a wrong call cannot pass as fast.
    mean: float
    stddev: float
    ceiling: float = math.inf  # Values are first cut off here, where a tail is too heavy.
    row: int = 1024  # The last axis, for work that is defined along it.

    @property
    def name(self) -> str:
        return f"{self.dtype} {self.distribution}"

    @property
    def family(self) -> str:
        return self.distribution.partition("(")[0]

    @property
    def rejects(self) -> bool:
        """True where a sampler draws again until it accepts."""
        return self.family in ("gamma", "beta", "poisson")

    def recipe(self, *shape: int) -> str:
        return f"{self.dtype}{list(shape)} {self.distribution} seed=42"


def _uniform(dtype: str, element_bytes: int) -> Work:
    return Work(dtype, "uniform", element_bytes, 0.5, 12**-0.5)


def _normal(dtype: str, element_bytes: int) -> Work:
    return Work(dtype, "normal", element_bytes, 0, 1)


BITS = Work("uint32", "bits", 4, 2**31, 2**32 * 12**-0.5)
UNIFORM = _uniform("float32", 4)
NORMAL = _normal("float32", 4)
INT32 = Work("int32", "uniform(0,100)", 4, 49.5, 28.87)
INT8 = Work("int8", "uniform(0,100)", 1, 49.5, 28.87)
UNIFORM64 = _uniform("float64", 8)
NORMAL64 = _normal("float64", 8)
GAMMA = Work("float32", "gamma(2.5)", 4, 2.5, 2.5**0.5)
BETA = Work("float32", "beta(2,3)", 4, 0.4, 0.2)
POISSON = Work("int32", "poisson(40)", 4, 40, 40**0.5)
NARROW_FLOATS = [
    make(dtype, size)
    for dtype, size in (("bfloat16", 2), ("float16", 2), ("float8_e4m3fn", 1), ("float8_e5m2", 1))
    for make in (_uniform, _normal)
]
# NumPy has these two distributions in no other dtype.
BETA64 = Work("float64", "beta(2,3)", 8, 0.4, 0.2)
POISSON64 = Work("int64", "poisson(40)", 8, 40, 40**0.5)


def with_ars(work: Work) -> Work:
    return replace(work, distribution=f"{work.distribution} engine=ars7")


ARS_WORKS = [BITS, UNIFORM, NORMAL]
MAIN_WORKS = [BITS, UNIFORM, INT32, NORMAL]
COSTLY_WORKS = [UNIFORM64, NORMAL64, GAMMA, BETA, POISSON]
WORKS = [*MAIN_WORKS, *COSTLY_WORKS, BETA64, POISSON64, INT8, *NARROW_FLOATS]


def _after_normal(step: str, dtype: str = "float32", element_bytes: int = 4) -> Work:
    return Work(dtype, f"normal | {step}", element_bytes, 0, 1)


LOW_BITS = [
    _normal(dtype, 1)
    for dtype in ("int4", "float4_e2m1fn", "float6_e3m2fn", "float8_e4m3fnuz", "float8_e8m0fnu")
]
SPRINKLE = _after_normal("sprinkle(nan=0.01,neg_inf=0.05)")
MASKS = [_after_normal(step) for step in ("tril", "triu", "pad", "sparse(2,4)")]
MXFP4 = _after_normal("quantize(mxfp4)", "float4_e2m1fn", 1)
OTHER_STEPS = [
    *(_after_normal(step) for step in ("signed", "round(0.5)", "round(0.1)", "symmetric")),
    _after_normal("sparse(3,8)"),
    _after_normal("dequantize(mxfp4)"),
    _after_normal("quantize(int4)", "int4", 1),
    _after_normal("quantize(fp8)", "float8_e4m3fn", 1),
]
# In the dtypes that NumPy makes them in.
LOGNORMAL = Work("float64", "lognormal(0,0.5)", 8, 1.133, 0.604)
FEW_TRIALS = Work("int64", "binomial(10,0.3)", 8, 3, 2.1**0.5)
MANY_TRIALS = Work("int64", "binomial(1000,0.3)", 8, 300, 210**0.5)
ZIPF = Work("int64", "zipf(1.5,1e12)", 8, 1.617, 0.486, ceiling=2)
DIRICHLET = Work("float64", "dirichlet(2.5)", 8, 1 / 8, (7 / 64 / 21) ** 0.5, row=8)
CHOICE = Work("float64", "choice([-1,0,1],[1,2,1])", 8, 0, 0.5**0.5)
PERMUTED = Work("int64", "permutation(axis=-1)", 8, 31.5, 18.47, row=64)
ROUNDED = Work("int8", "normal(0,30)", 1, 0, 30)
BOUNDED = Work("float64", "uniform(0,[1,1,3,3])", 8, 1, (2 / 3) ** 0.5, row=4)
LAWS = [LOGNORMAL, FEW_TRIALS, MANY_TRIALS, ZIPF, DIRICHLET, CHOICE, PERMUTED, ROUNDED, BOUNDED]
STEP_WORKS = [NORMAL, *LOW_BITS, SPRINKLE, *MASKS, MXFP4, *OTHER_STEPS, *LAWS]

RANDOM123 = "Random123"
MKL_PHILOX = "oneMKL Philox"
MKL_SFMT = "oneMKL SFMT"
MKL_ARS5 = "oneMKL ARS5"
DGEN = "dgen-py"
MT19937 = "std::mt19937"
NUMPY = "NumPy"
NUMPY_PHILOX = "NumPy Philox"
TORCH = "PyTorch"
TORCHAO = "PyTorch and torchao"
JAX = "JAX"
TENSORFLOW = "TensorFlow"
PEERS = [
    NUMPY,
    NUMPY_PHILOX,
    TORCH,
    JAX,
    TENSORFLOW,
    RANDOM123,
    MKL_PHILOX,
    MKL_ARS5,
    MKL_SFMT,
    DGEN,
    MT19937,
]
COUNTER_BASED_PEERS = [RANDOM123, MKL_PHILOX, MKL_ARS5, NUMPY_PHILOX, JAX, TENSORFLOW]


def product(vector_target: str) -> str:
    """The column for tensorwell's own figures."""
    return f"tensorwell {vector_target}"
