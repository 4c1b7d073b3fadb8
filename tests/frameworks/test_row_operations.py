"""The operations along a row, against PyTorch's, and `swizzle` against torchao's."""

import math

import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
mx = pytest.importorskip("torchao.prototype.mx_formats.utils")

SHAPES = [(5, 1), (3, 7, 13), (9, 300), (2, 5001)]
HARD = "normal | round(0.25) | sprinkle(nan=0.02,inf=0.02,neg_inf=0.02,neg_zero=0.02)"
ORDERED = [("float32", HARD), ("bfloat16", HARD), ("float64", HARD), ("int64", "uniform")]


def assert_same(ours, theirs):
    torch.testing.assert_close(ours.to_torch(), theirs, rtol=0, atol=0, equal_nan=True)


def assert_rounded(ours, exact, roundings):
    """`exact` is in float64. Ours is rounded `roundings` times in float32, then to its dtype."""
    values = ours.to_torch()
    limits = torch.finfo(values.dtype)
    rtol = limits.eps / 2 + roundings * torch.finfo(torch.float32).eps / 2
    if values.dtype == torch.float64:
        rtol = 1e-12  # PyTorch's own sums are rounded too.
    assert torch.equal(values.isnan(), exact.isnan())
    assert not (
        (values.double() - exact).abs() > rtol * exact.abs() + limits.tiny * limits.eps
    ).any()


def applied(x, step):
    """`x` needs a name, or it would get another stream in the braces."""
    return tw.Tensor(x.shape, x.dtype, f"{{{x.recipe}}} | {step}")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "dist"), ORDERED)
def test_top_and_argtop_are_topk_with_stable_ties(dtype, dist, shape):
    x = tw.Tensor(shape, dtype, dist, name="x")
    order = x.to_torch().argsort(descending=True, stable=True)
    for k in {1, min(8, shape[-1]), shape[-1]}:
        result = (*shape[:-1], k)
        assert_same(tw.Tensor(result, dtype, f"top({{{x.recipe}}})"), x.to_torch().topk(k).values)
        assert_same(tw.Tensor(result, "int64", f"argtop({{{x.recipe}}})"), order[..., :k])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_distinct_floats_leave_topk_no_ties(dtype):
    x = tw.Tensor((16, 2000), dtype, "distinct(-4,4,axis=-1)", name="x")
    theirs = x.to_torch().topk(2000)
    assert (theirs.values[:, 1:] < theirs.values[:, :-1]).all()
    assert_same(tw.Tensor(x.shape, "int64", f"argtop({{{x.recipe}}})"), theirs.indices)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "dist"), ORDERED)
def test_sort_is_pytorchs(dtype, dist, shape):
    x = tw.Tensor(shape, dtype, dist, name="x")
    assert_same(applied(x, "sort"), x.to_torch().sort().values)
    assert_same(applied(x, "sort(descending=true)"), x.to_torch().sort(descending=True).values)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dist", ["normal(0,30)", "normal | sprinkle(neg_inf=0.5)", HARD])
def test_softmax_is_pytorchs_in_float64(dist, dtype, shape):
    x = tw.Tensor(shape, dtype, dist, name="x")
    v = x.to_torch().double()
    # exp turns the one rounding of v - max into as many as its magnitude.
    distance = (v.amax(-1, keepdim=True) - v).nan_to_num(nan=0, posinf=0)
    assert_rounded(applied(x, "softmax"), v.softmax(-1), roundings=8 + distance)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, math.inf])
def test_normalize_is_pytorchs_in_float64(p, dtype, shape):
    x = tw.Tensor(shape, dtype, "normal | pad(min=0)", name="x")
    expected = torch.nn.functional.normalize(x.to_torch().double(), p, dim=-1)
    assert_rounded(
        applied(x, f"normalize(p={p})"), expected, roundings=2 if p in (1, 2, math.inf) else 8
    )


@pytest.mark.parametrize("shape", [(1, 1), (128, 4), (127, 3), (129, 5), (256, 8), (300, 33)])
@pytest.mark.parametrize("dtype", ["float8_e8m0fnu", "float8_e4m3fn", "float32"])
def test_swizzle_is_torchaos_to_blocked(dtype, shape):
    scales = tw.Tensor((2, *shape), dtype, "bits", name="x")
    expected = torch.stack([mx.to_blocked(matrix) for matrix in scales.to_torch()])
    ours = tw.Tensor(expected.shape, dtype, f"swizzle({{{scales.recipe}}})")
    assert torch.equal(ours.to_torch().view(torch.uint8), expected.view(torch.uint8))
