"""Random recipes that have operands. Every one is valid, but some have bad elements."""

import math

import numpy as np

from reference.random_specs import any_literal, call, fields, random_slice
from reference.stream.dtypes import COMPLEX, E8M0, NUMERIC, PACKED, DType

# Where a kernel's vectors, tiles and blocks end.
ROW_LENGTHS = (1, 2, 255, 256, 257, 1023, 1024, 1025, 4099)
REAL = tuple(name for name in NUMERIC if name not in COMPLEX + PACKED)
_USUAL = ("float32", "float64", "int32", "int64", "uint64", "bfloat16")
_LONGEST_ROW = max(ROW_LENGTHS) + 100


def _text(shape):
    return f"[{','.join(map(str, shape))}]"


def edge_values(dtype):
    """The arguments of `sprinkle` that the dtype takes."""
    kinds = ["max", "min"] + ["zero"] * (dtype.name != E8M0)
    if dtype.is_float:
        kinds += ["subnormal"] * (dtype.name != E8M0) + ["nan"] * (dtype.format.nan is not None)
        kinds += ["inf", "neg_inf"] * dtype.format.has_infinities
        kinds += ["neg_zero"] * dtype.format.has_negative_zero
    return kinds


class _Composer:
    """Each method gives the text of a part of a recipe. Operands nest `depth` deep."""

    def __init__(self, rng):
        self.rng = rng

    def chance(self, share):
        return self.rng.random() < share

    def real(self):
        return DType(self.rng.choice(self.rng.choice([REAL, _USUAL])))

    def broadcasts_to(self, shape):
        sizes = [1 if self.chance(0.25) else size for size in shape]
        return sizes[self.rng.randint(0, len(sizes)) if self.chance(0.3) else 0 :]

    def slice_to(self, shape):
        """A shape, and the text of a slice that cuts it to `shape`."""
        rng, source, items = self.rng, [], []
        has_list = has_integer = False
        for size in shape:
            if not has_list and self.chance(0.15):
                source.append(rng.randint(1, 3))
                items.append(str(rng.randrange(-source[-1], source[-1])))
                has_integer = True
            if size == 1 and self.chance(0.5):
                items.append("None")
            elif 0 < size < 20 and not (has_list or has_integer) and self.chance(0.25):
                source.append(rng.randint(1, 30))
                items.append(str([rng.randrange(-source[-1], source[-1]) for _ in range(size)]))
                has_list = True
            elif size == 0 or size > 300 or self.chance(0.3):
                source.append(size)
                items.append(rng.choice([":", "::-1"]))
            else:
                step, skipped = rng.choice([1, 1, 2, 3, -1, -2]), rng.randint(0, 5)
                source.append(skipped + abs(step) * (size - 1) + 1)
                items.append(f"{skipped if step > 0 else -1 - skipped}::{step}")
        return source, f"[{','.join(items or ['...'])}]"

    def braces(self, dtype, shape, body):
        """An operand of that shape, whose distribution and steps are `body(its own shape)`."""
        rng = self.rng
        source, index = self.slice_to(shape) if self.chance(0.35) else (shape, "")
        own = [f"seed={rng.getrandbits(64)}"] * self.chance(0.15)
        own += [f"offset={rng.getrandbits(rng.choice([3, 64]))}"] * self.chance(0.15)
        if self.chance(0.25):
            engines = ["engine=ars7", "engine=threefry2x32 stream=0"]
            own.append(rng.choice(["stream=0", "stream=7", "name=a", *engines]))
        return f"{{{' '.join([f'{dtype.name}{_text(source)}', body(source), *own])}}}{index}"

    def operand(self, dtype, shape, depth):
        size = math.prod(shape)
        if 0 < size < 3000 and self.chance(0.2):
            if dtype.name == "float64":
                return f"{{float64{_text(shape)} normal(0,3) seed=9 profile=numpy-default}}"
            if dtype.name in ("int32", "uint64"):
                engine = self.rng.choice(["splitmix64", "xoroshiro128plus"])
                return f"{{{dtype.name}{_text(shape)} bits seed=3 engine={engine}}}"
        return self.braces(dtype, shape, lambda shape: self.body(dtype, shape, depth - 1))

    def any_real(self, shape, depth):
        return self.operand(self.real(), shape, depth)

    def between(self, shape, low, high, *, whole=False):
        """A tensor of values in [low, high). If it is an operand, a few may be outside."""
        rng = self.rng
        if 0 < math.prod(shape) < 30 and shape and self.chance(0.15):
            draw = rng.randrange if whole else rng.uniform
            return str(
                np.reshape([draw(low, high) for _ in range(math.prod(shape))], shape).tolist()
            )
        names = ["float64"] + ["float32", "float16"] * (high < 2000) * (not whole)
        names += ["int64"] * 2 * whole + ["int16", "float32"] * whole * (high < 2**15)
        dtype = DType(rng.choice(names))
        values, steps = call("uniform", low, high), ""
        if self.chance(0.2):
            share = self.rng.choice([0.3, 1, 3]) / (3 + math.prod(min(n, 1000) for n in shape))
            steps = f" | sprinkle({self.rng.choice(edge_values(dtype))}={share})"
        if whole and dtype.is_float:
            return self.braces(dtype, shape, lambda own: f"{{int64{_text(own)} {values}}}{steps}")
        return self.braces(dtype, shape, lambda _: values + steps)

    def plain(self, dtype, shape):
        """A distribution without operands, and perhaps special values."""
        rng, choices = self.rng, [""]
        if dtype.is_string:
            return ""
        if dtype.name != "bool":
            choices += ["bits", "normal(1,3)", "normal(2,40)", "uniform(1,4)"]
        if dtype.name not in (*COMPLEX, "bool", E8M0):
            n = math.prod(shape)
            axis = rng.randrange(-len(shape), len(shape)) if shape and self.chance(0.7) else None
            n = n if axis is None else shape[axis]
            along = {} if axis is None else {"axis": axis}
            if dtype.is_integer and 0 < n <= dtype.greatest:
                spare = rng.choice([0, 3, 200, 2**40])
                choices.append(call("distinct", 0, min(n + spare, dtype.greatest), **along))
            elif dtype.is_float and 0 < n <= 2**dtype.format.fraction_bits * 2:
                choices.append(
                    call("distinct", rng.choice([-3, 0, 1]), rng.choice([4, 6]), **along)
                )
            if shape and 0 < shape[-1] < 300 and math.prod(shape) < 10**4:
                units = rng.randint(0, min(dtype.greatest_in_sequence - 1, 3 * shape[-1]))
                least = rng.randint(0, 1)
                choices.append(call("partition", units + least * shape[-1], least))
        text = rng.choice(choices)
        if self.chance(0.3):
            kinds = rng.sample(edge_values(dtype), 2)
            text += f" | {call('sprinkle', **dict.fromkeys(kinds, rng.choice([0.002, 0.2])))}"
        return text

    def move(self, dtype, shape, depth):
        rng = self.rng

        def x(shape):
            if dtype.is_string or self.chance(0.3):
                return self.operand(dtype, shape, depth)
            if dtype.name in COMPLEX and self.chance(0.5):
                return self.operand(DType(rng.choice(COMPLEX)), shape, depth)
            return self.any_real(shape, depth)

        kind = rng.choice(["cast", "take", "concat", "transpose", "reshape"])
        if kind == "take":
            start = rng.randint(0, len(shape))
            end = rng.randint(start, len(shape))
            n = rng.choice([1, 3, 40, 300] if math.prod(shape) < 200 else [1, 3])
            indices = self.between(shape[start:end], -n, n, whole=True)
            source = [*shape[:start], n, *shape[end:]]
            return call(kind, x(source), indices, axis=start - len(source) * rng.randint(0, 1))
        if kind == "concat" and shape:
            axis = rng.randrange(len(shape))
            cuts = sorted(rng.randint(0, shape[axis]) for _ in range(rng.randint(0, 3)))
            sizes = np.diff([0, *cuts, shape[axis]]).tolist()
            parts = [x([*shape[:axis], size, *shape[axis + 1 :]]) for size in sizes]
            return call(kind, *parts, axis=axis - len(shape) * rng.randint(0, 1))
        if kind == "transpose":
            if not shape or self.chance(0.3):
                return call(kind, x(shape[::-1]))
            axes = rng.sample(range(len(shape)), len(shape))
            return call(kind, x([shape[axes.index(axis)] for axis in range(len(shape))]), axes)
        if kind == "reshape":
            return call(kind, x(rng.choice([[math.prod(shape)], rng.sample(shape, len(shape))])))
        return x(self.broadcasts_to(shape))

    def summary(self, dtype, shape, depth):
        rng, kind = self.rng, self.rng.choice(["top", "argtop", "offsets", "count"])
        *leading, k = shape
        if kind == "count" and not leading and k > 0:
            source = [rng.randint(0, 9) for _ in range(rng.randint(0, 3))]
            return call(kind, self.between(source, 0, k, whole=True))
        if kind == "offsets" and k > 0:
            return call(kind, self.any_real([*leading, k - 1], depth))
        length = k + rng.choice([0, 1, 7, 60])
        has_indices = (
            dtype.name not in (*COMPLEX, E8M0) and length <= dtype.greatest_in_sequence + 1
        )
        if kind != "argtop" or not has_indices:
            kind = "top"
        return call(kind, self.any_real([*leading, length], depth))

    def distribution(self, dtype, shape):
        """One of stream.md, with operands for its parameters."""
        rng = self.rng

        def parameter(low, high, whole=False):
            return self.between(self.broadcasts_to(shape), low, high, whole=whole)

        n = rng.choice([1, 2, 7])
        values = self.between([n], 0, 2, whole=True)
        choices = [
            lambda: call("constant", parameter(0, 2, whole=True)),
            lambda: call("choice", values),
            lambda: call("choice", values, self.between([n], 0.1, 3)),
        ]
        if dtype.name not in COMPLEX:
            choices.append(lambda: call("bernoulli", parameter(0, 1)))
        if dtype.name != "bool":
            choices += [
                lambda: call("uniform", parameter(1, 3, True), parameter(5, 7, True)),
                lambda: call("uniform", 1, high=parameter(2, 7, True)),
                lambda: call(
                    rng.choice(["normal", "lognormal"]), parameter(-3, 3), parameter(0, 2)
                ),
            ]
        if dtype.is_float:
            name = rng.choice(["gamma", "beta"])
            choices.append(lambda: call(name, parameter(0.1, 3), parameter(0.1, 3)))
        if dtype.name not in (*COMPLEX, "bool"):
            choices.append(lambda: call("poisson", parameter(0, min(30, int(dtype.greatest)))))
            if dtype.is_float and shape and shape[-1] < 300:
                choices.append(lambda: call("dirichlet", parameter(0.1, 3)))
        if dtype.is_integer:
            lists = [size if size < 20 else 1 for size in self.broadcasts_to(shape)]
            name = rng.choice(["weights", "logits"])
            choices.append(lambda: f"categorical({name}={self.between([*lists, n], 0.1, 3)})")
        return rng.choice(choices)()

    def argument(self, dtype, shape, depth):
        """The y of an arithmetic step."""
        rng, shape = self.rng, self.broadcasts_to(shape)
        if depth > 0 and self.chance(0.6):
            if dtype.is_float or self.chance(0.2):
                return self.any_real(shape, depth)
            return self.between(shape, *rng.choice([(1, 9), (-300, 0), (1, 2**50)]), whole=True)
        if dtype.is_float:
            return rng.choice([rng.gauss(0, 3), 2, -0.0, 0.1, 1e-40, 3e38, -3e38, math.inf])
        return rng.choice([-1, 1]) * rng.randint(1, 2 ** rng.choice([1, 3, 7, 31, 63]))

    def step(self, dtype, shape, depth):
        rng = self.rng

        def argument():
            return self.argument(dtype, shape, depth)

        def fill():
            value = any_literal(rng, dtype)
            return value if math.isfinite(value) else 1

        def put():
            own = self.broadcasts_to(shape)
            value = self.any_real(own, depth) if self.chance(0.5) else fill()
            source = DType("bool") if self.chance(0.7) else self.real()
            return call("put", value, self.operand(source, self.broadcasts_to(shape), depth))

        def pad():
            axis = rng.randrange(-len(shape), len(shape))
            if depth == 0 or self.chance(0.3):
                return call("pad", "batch", 0, fill(), axis)
            own = [1 if self.chance(0.3) else size for size in shape[:axis]]
            lengths = self.between(own, 0, shape[axis] + 1, whole=True)
            return call("pad", lengths, fill=fill(), axis=axis)

        def clip():
            bounds = {name: argument() for name in rng.sample(["low", "high"], rng.randint(1, 2))}
            if len(bounds) == 2 and not any(isinstance(bound, str) for bound in bounds.values()):
                return call("clip", *sorted(bounds.values()))
            return call("clip", **bounds)

        plain, choices = [], [put] * (depth > 0) + [pad] * bool(shape)
        if len(shape) > 1:
            plain += [call(rng.choice(["tril", "triu"]), rng.randint(-2, 2), fill())]
            plain += ["symmetric"] * 2 * (shape[-1] == shape[-2])
        if shape and shape[-1] >= 4 and dtype.name != E8M0:
            plain.append("sparse(2,4)")
        if dtype.name not in COMPLEX:
            choices += [lambda: call(rng.choice(["add", "mul", "div", "mod"]), argument())] * 3
            choices.append(clip)
            plain += ["abs"] + ["exp", "log", "sigmoid", "softplus"] * dtype.is_float
            if shape and shape[-1] < _LONGEST_ROW:
                plain += ["sort", "sort(true)", "cumsum", "cumsum"]
                p = rng.choice([1, 2, math.inf, rng.uniform(0.125, 16)])
                plain += ["softmax", f"normalize({p})"] * 2 * dtype.is_float
        choices += [lambda: rng.choice(plain)] * min(len(plain), 6)
        return rng.choice(choices)() if choices else call("sprinkle", max=0.1)

    def body(self, dtype, shape, depth):
        """A distribution and steps."""
        heads = [lambda: self.plain(dtype, shape)]
        if depth > 0:
            heads += [lambda: self.move(dtype, shape, depth)] * 3
        if dtype.is_string:
            return self.rng.choice(heads)()
        if depth > 0:
            heads.append(lambda: self.distribution(dtype, shape))
            if shape and shape[-1] < _LONGEST_ROW:
                heads.append(lambda: self.summary(dtype, shape, depth))
        steps = [self.step(dtype, shape, depth) for _ in range(self.rng.choice([0, 0, 1, 1, 2, 3]))]
        return " | ".join([self.rng.choice(heads)(), *steps])


def _shape(rng):
    shape = [rng.randint(1, 6) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 4]))]
    kind = rng.choice(["small"] * 5 + ["long rows"] * 3 + ["huge", "empty", "square"])
    if shape and kind == "long rows":
        return [min(size, 3) for size in shape[-2:-1]] + [rng.choice(ROW_LENGTHS)]
    if shape and kind in ("huge", "empty"):
        shape[rng.randrange(len(shape))] = 10**12 if kind == "huge" else 0
    return shape + shape[-1:] * (kind == "square")


def _windows(rng, shape):
    """The whole tensor if it is small, a random window, and a few elements."""
    windows = [()] if math.prod(shape) < 10**5 else []
    if all(shape):
        for most in (rng.choice([4, 300]), 1):
            windows.append(tuple(random_slice(rng, n, 4 if n > 10**5 else most) for n in shape))
    return windows


def composed(rng):
    """A recipe and some windows of it. `rng` is a random.Random."""
    composer, shape, depth = _Composer(rng), _shape(rng), rng.choice([1, 1, 2, 2, 3])
    name, kind = rng.choice(NUMERIC + _USUAL * 3 + ("S1", "S5")), rng.random()
    dtype = DType(name).unpacked
    if kind < 0.03 and dtype.name in REAL:
        scales = [rng.randint(1, 2), rng.choice([1, 33, 128, 130]), rng.randint(1, 9)]
        shape = [scales[0], -(-scales[1] // 128) * 128, -(-scales[2] // 4) * 4]
        body = call("swizzle", composer.any_real(scales, depth))
        shape[-1] //= 1 + (name in PACKED)
    elif kind < 0.1 and len(shape) > 1 and all(shape):
        name, step = rng.choice(
            [
                ("float4_e2m1fn_x2", "quantize(mxfp4)"),
                ("int8", "quantize(int8,group=3)"),
                ("float32", "dequantize(fp8,group=2)"),
            ]
        )
        source = [*shape[:-1], shape[-1] * (1 + (name in PACKED))]
        body = f"{composer.body(DType('float32'), source, depth)} | {step}"
    elif name in PACKED:
        body = composer.body(dtype, [*shape[:-1], 2 * (shape or [1])[-1]], depth)
    else:
        body = composer.body(dtype, shape, depth)
    return f"{name}{_text(shape)} {body} {fields(rng)}", _windows(rng, shape)
