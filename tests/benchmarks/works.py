"""What is generated, and by whom."""

from dataclasses import dataclass

MIB = 2**20
GIB = 2**30


@dataclass(frozen=True)
class Work:
    dtype: str
    distribution: str
    element_bytes: int
    # The Python peers' output is checked against these, so a wrong call cannot pass as fast.
    mean: float
    stddev: float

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

MAIN_WORKS = [BITS, UNIFORM, INT32, NORMAL]
COSTLY_WORKS = [UNIFORM64, NORMAL64, GAMMA, BETA, POISSON]
WORKS = [*MAIN_WORKS, *COSTLY_WORKS, BETA64, POISSON64, INT8, *NARROW_FLOATS]

RANDOM123 = "Random123"
MKL_PHILOX = "oneMKL Philox"
MKL_SFMT = "oneMKL SFMT"
MT19937 = "std::mt19937"
NUMPY = "NumPy"
NUMPY_PHILOX = "NumPy Philox"
TORCH = "PyTorch"
JAX = "JAX"
TENSORFLOW = "TensorFlow"
PEERS = [NUMPY, NUMPY_PHILOX, TORCH, JAX, TENSORFLOW, RANDOM123, MKL_PHILOX, MKL_SFMT, MT19937]
COUNTER_BASED_PEERS = [RANDOM123, MKL_PHILOX, NUMPY_PHILOX, JAX, TENSORFLOW]


def product(vector_target: str) -> str:
    """The column for tensorwell's own figures."""
    return f"tensorwell {vector_target}"
