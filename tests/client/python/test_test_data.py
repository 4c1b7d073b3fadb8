"""What kernel testers call: steps, quantised parts, the cursor and the pytest plugin.

tests/reference checks the values themselves.
"""

import copy
import pickle
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")

SCHEMES = ["mxfp4", "mxfp8", "nvfp4", "int4", "int8", "fp8"]


def test_steps_follow_a_distribution_with_arrays():
    plain = tw.Distribution("normal", np.arange(300), 0)
    tensor = tw.Tensor((300, 300), dist=plain | "triu(fill=-1)" | "round(2)")
    expected = np.where(np.tri(300, k=-1), -1, np.arange(300))
    assert np.array_equal(tensor[:], 2 * np.round(expected / 2))
    assert pickle.loads(pickle.dumps(tensor)) == tensor
    assert "|" not in tw.Tensor(300, dist=plain).recipe


def test_a_name_with_a_bar_stays_a_name():
    with pytest.warns(UserWarning, match="tril"):
        assert tw.Tensor.from_recipe("f32[2,2] normal name=a|tril").name == "a|tril"


@pytest.mark.parametrize("shape", [(256, 256), (3, 130, 100), (0, 4)])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_values_are_data_times_scales_and_near_the_source(scheme, shape):
    source = tw.Tensor(shape, "float32", "normal(0,0.02)", seed=3, name="w")
    q = source.quantized(scheme)
    width = {"mxfp4": 32, "mxfp8": 32, "nvfp4": 16, "int8": shape[-1]}.get(scheme, 128)
    scales = q.scales[...].astype("float32").repeat(width, -1)[..., : shape[-1]]
    if scheme == "fp8":
        scales = scales.repeat(128, -2)[..., : shape[-2], :]
    values = q.values[...]
    assert np.array_equal(values, q.data[...].astype("float32") * (q.tensor_scale * scales))
    noise = 0.15 if "4" in scheme else 0.04
    assert np.linalg.norm(values - source[...]) <= noise * np.linalg.norm(source[...])
    for part in (q.data, q.scales, q.values):
        assert tw.Tensor.from_recipe(part.recipe) == part


def test_packed_data_has_the_first_value_in_the_low_bits():
    q = tw.Tensor((3, 64), dist="normal").quantized("mxfp4")
    codes = q.data[:].view("uint8")
    assert q.packed.recipe.startswith("float4_e2m1fn_x2[3,32] normal(0,1) | quantize(mxfp4) ")
    assert np.array_equal(q.packed[:], codes[:, ::2] | codes[:, 1::2] << 4)
    for source, scheme in ((tw.Tensor((3, 63)), "int4"), (tw.Tensor((3, 64)), "int8")):
        with pytest.raises(ValueError, match="pack"):
            _ = source.quantized(scheme).packed


def test_a_schemes_options_have_several_spellings():
    source = tw.Tensor((2, 128))
    q = source.quantized("int4", group=64, scale_dtype=np.float16)
    assert q == source.quantized("INT4(group_size=64, scale_dtype=fp16)")
    assert q.scales == tw.Tensor((2, 2), "f16", "| scales(int4(group=64),scale_dtype=half)")


@pytest.mark.parametrize(
    "dist",
    [
        "normal(3,1e-4)",
        "uniform(-5e6,1)",
        "truncated_normal(0,1,4,inf)",
        "log_uniform(1,9) | signed | tril(fill=-50)",
        "exponential(0.01)",
        "choice([-7,2])",
        "dirichlet(0.01)",
        "lognormal(-4,0.2)",
        "truncated_normal(0,1,-1e9,1e9)",
        "exponential(1,max=1e9)",
        "binomial(1e9,1e-8)",
    ],
)
def test_nvfp4s_own_tensor_scale_neither_clips_nor_wastes_the_range(dist):
    source = tw.Tensor((256, 256), dist=dist)
    reach = source.quantized("nvfp4").tensor_scale * 6 * 448
    assert 1 <= reach / np.abs(source[:]).max() < 5


@pytest.mark.parametrize(
    ("dtype", "dist", "scheme", "message"),
    [
        ("bfloat16", "normal", "mxfp4", "float32"),
        ("float32", "normal", "q4", "use one of mxfp4"),
        ("float32", "beta(1,1e6)", "nvfp4", "needs tensor_scale"),
        ("float32", "zipf(3,1e9)", "nvfp4", "needs tensor_scale"),
        ("float32", "gamma(2)", "nvfp4", "needs tensor_scale"),
        ("float32", "normal | sprinkle(max=0.1)", "nvfp4", "needs tensor_scale"),
        ("float32", "normal", "int8) | tril(", "give one"),
        ("float32", "normal | dequantize(int8)", "int8", "must be the last step"),
    ],
)
def test_quantized_says_what_is_wrong(dtype, dist, scheme, message):
    with pytest.raises(ValueError, match=message):
        tw.Tensor((4, 32), dtype, dist).quantized(scheme)


def test_another_frameworks_values_are_not_quantised():
    with pytest.raises(ValueError, match="takes no steps"):
        tw.Tensor((4, 32), dist="truncated_normal", profile="tensorflow").quantized("nvfp4")


def test_ids_their_mask_and_their_lengths_agree():
    ids = tw.Tensor((4, 9, 50), "int64", "uniform(1,99) | pad(lengths=text)", seed=5, name="ids")
    mask = tw.Tensor(ids.shape, "bool", "constant(1) | pad(lengths=text)", seed=5)
    assert np.array_equal(ids[:] != 0, mask[:])
    assert np.array_equal(np.arange(50) < ids.lengths()[:][..., None], mask[:])
    with pytest.raises(ValueError, match="no pad step"):
        tw.Tensor(3).lengths()


def test_a_plan_of_quantised_parts_warns_only_if_they_do_not_belong_together(tmp_path, recwarn):
    q = tw.Tensor((8, 64), dist="normal", name="w").quantized("mxfp4")
    parts = {"data": q.packed, "scales": q.scales, "values": q.values}
    plan = {"format": "safetensors", "tensors": {key: part.recipe for key, part in parts.items()}}
    tw.write_dataset(plan, tmp_path / "good")
    assert tw.verify_dataset(tmp_path / "good") and not recwarn.list
    for i, stray in enumerate(
        [
            "e8m0[8,2] normal | scales(mxfp4)",
            "e8m0[8,1] normal | scales(mxfp4,group=64) name=w",
            "f32[8,64] normal | dequantize(mxfp4)",
        ]
    ):
        plan["tensors"]["stray"] = stray
        with pytest.warns(UserWarning, match='"stray" holds the'):
            tw.write_dataset(plan, tmp_path / str(i))


@pytest.mark.parametrize(("suffix", "scale_dtype"), [("npy", "f16"), ("safetensors", "bf16")])
def test_packed_integers_share_a_plan_with_their_scales(tmp_path, suffix, scale_dtype):
    q = tw.Tensor((2, 128), name="w").quantized("int4", scale_dtype=scale_dtype)
    tensors = {"data": q.packed.recipe, "scales": q.scales.recipe}
    tw.write_dataset({"format": suffix, "shard_bytes": 64, "tensors": tensors}, tmp_path)
    assert tw.verify_dataset(tmp_path)
    first, second = sorted((tmp_path / "data").iterdir())
    first.write_bytes(second.read_bytes())
    assert [shard.kind for shard in tw.verify_dataset(tmp_path).bad_shards] == ["swapped"]


def test_ordinary_spellings_of_parameters():
    assert tw.Tensor(4, "bool", "choice([true,False])") == tw.Tensor(4, "bool", "choice([1,0])")
    assert tw.Tensor((2, 2), "i8", "iota(dim=0)") == tw.Tensor((2, 2), "i8", "iota(axis=0)")
    numbered = tw.Tensor((2, 4), dist='| pad("3")')
    assert tw.Tensor.from_recipe(numbered.recipe) == numbered
    for dist in ("| pad(3)", "lengths([1,2], 4)"):
        with pytest.raises(ValueError, match="takes a name"):
            tw.Tensor((2, 4), dist=dist)
    source = tw.Tensor((2, 16))
    assert source.quantized("nvfp4", tensor_scale=np.array(0.25)).tensor_scale == 0.25


def test_a_cursors_draws_are_parts_of_one_stream():
    cursor = tw.Cursor(7, "t")
    first = cursor.draw(5, "uint32", "bits")
    with pytest.raises(ValueError):
        cursor.draw(5, "bool", "normal")
    twin = copy.copy(cursor)
    second = cursor.draw((2, 2), "uint32", "bits")
    words = tw.Tensor(12, "uint32", "bits", seed=7, name="t")[:]
    assert [*first[:], *second[:].flat] == [*words[:5], *words[8:]]
    assert twin.draw((2, 2), "uint32", "bits") == second == tw.Tensor.from_recipe(second.recipe)


def run_pytest(folder, *arguments):
    """With only this plugin, by name: tests/install checks its entry point."""
    command = [sys.executable, "-m", "pytest", "-p", "pytest_tensorwell", "-c", "/dev/null"]
    options = ["--disable-plugin-autoload", "-p", "no:cacheprovider", "--rootdir", "."]
    result = subprocess.run(
        [*command, *options, *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return result.returncode, result.stdout + result.stderr


def printed_recipes(output):
    return [
        tw.Tensor.from_recipe(line) for line in re.findall(r"^\w+\[.* version=1$", output, re.M)
    ]


def test_a_failure_prints_each_draw_and_the_seed_changes_them_all(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "test_it.py").write_text(
        textwrap.dedent("""
        import pytest

        def test_passes(tw_random):
            tw_random.draw(99)

        @pytest.mark.parametrize("case", ["é", "x" * 5000])
        def test_fails(tw_random, case):
            tw_random.draw((2, 2), "int8")
            pytest.fail(tw_random.draw(3, dist="normal | signed").digest())
        """),
        "utf-8",
    )
    status, output = run_pytest(tmp_path, "--show-capture=no")
    draws = printed_recipes(output)
    assert status == 1 and [draw.shape for draw in draws] == [(2, 2), (3,)] * 2
    assert all(draw.digest() in output for draw in draws[1::2])
    assert draws[0].stream != draws[2].stream

    assert printed_recipes(run_pytest(tmp_path / "in", "-k", "fails")[1]) == draws
    assert [d.seed for d in printed_recipes(run_pytest(tmp_path, "--tw-seed", "9")[1])] == [9] * 4
    assert "invalid seed value: '-1'" in run_pytest(tmp_path, "--tw-seed=-1")[1]


def test_the_plugin_loads_neither_the_package_nor_numpy(tmp_path):
    code = "import sys\ndef test_it():\n  assert not {'numpy', 'tensorwell'} & {*sys.modules}"
    (tmp_path / "test_it.py").write_text(code)
    status, output = run_pytest(tmp_path)
    assert status == 0, output


def test_the_guide_finds_the_softmax_bug_and_its_recipe_replays_it(tmp_path):
    guide = (PROJECT_ROOT / "docs" / "guide" / "random-inputs.md").read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL))
    (tmp_path / "test_softmax.py").write_text(code, "utf-8")
    status, output = run_pytest(tmp_path)
    assert status == 1 and re.search(r"\b1 failed, 3 passed", output), output
    [failing] = printed_recipes(output)
    assert failing.recipe in guide and np.isneginf(failing[:, 0]).any()

    fixed = code.replace("top = np.full(len(x), -np.inf", "top = np.full(len(x), -1e38")
    (tmp_path / "test_softmax.py").write_text(fixed, "utf-8")
    assert run_pytest(tmp_path, "--assert=plain")[0] == 0
