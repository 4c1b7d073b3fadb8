"""A cursor that follows a framework, and profiles' seeds through every door."""

import copy
import json
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")


def script(random, integers):
    """Each draw's arguments for a cursor, and NumPy's values. Odd sizes leave something over."""
    yield (3, "float64", "normal"), random.standard_normal(3)
    yield (4, "int64", "uniform(0,1)"), integers(0, 1, 4)  # These two draw nothing.
    yield (1, "int64", "permutation"), random.permutation(1)
    yield (5, "int64", "uniform(0,10)"), integers(0, 10, 5)
    yield (5, "float64", "uniform(-1,2)"), random.uniform(-1, 2, 5)
    yield (300_001, "float64", "normal(1,2)"), random.normal(1, 2, 300_001)
    yield (3, "float64", "exponential(scale=0.5)"), random.exponential(0.5, 3)
    yield (5, "int64", "categorical(p=[0.2,0,0.8])"), random.choice(3, 5, p=[0.2, 0, 0.8])
    yield (3, "int64", "choice([4,5,6])"), random.choice([4, 5, 6], 3)
    yield ((), "int64", "choice([4,5],p=[0.5,0.5])"), random.choice([4, 5], p=[0.5, 0.5])
    yield ((2, 3), "int8", "uniform(-5,5)"), integers(-5, 5, (2, 3), "int8")
    yield (9, "int64", "permutation"), random.permutation(9)
    yield (33, "bool", "uniform"), integers(0, 2, 33, bool)
    yield (2, "float64", "normal"), random.standard_normal(2)
    yield (7, "uint64", f"uniform(0,{10**19})"), integers(0, 10**19, 7, "uint64")


NUMPY = {
    "numpy-default": np.random.default_rng,
    "numpy-legacy": np.random.RandomState,
    "numpy": lambda seed: np.random.Generator(np.random.Philox(key=seed)),
}


@pytest.mark.parametrize("profile", NUMPY)
def test_a_plan_replays_a_numpy_script_here_and_on_a_server(profile, server):
    random = NUMPY[profile](5)
    calls = list(script(random, getattr(random, "integers", None) or random.randint))
    cursor = tw.Cursor(5, profile=profile)
    with warnings.catch_warnings(action="error"):  # Successive draws do not overlap.
        plan = tw.Plan({f"t{i}": cursor.draw(*draw) for i, (draw, _) in enumerate(calls)})
    stored = tw.Plan.load(plan.to_json())
    for arrays in (stored.read(), stored.read(server=server.address)):
        for i, (_, wanted) in enumerate(calls):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(arrays[f"t{i}"], wanted, rtol=0, atol=1e-14)
            else:
                np.testing.assert_array_equal(arrays[f"t{i}"], wanted, strict=True)


@pytest.mark.parametrize(
    ("profile", "dtype"),
    [*((profile, "float64") for profile in NUMPY), ("numpy-default", "float32")],
)
def test_exponentials_follow_numpy_through_wedges_and_tails(profile, dtype):
    """Only a value that comes from NumPy's libm may differ, and only in its last bits."""
    cursor, random, count = tw.Cursor(2, profile=profile), NUMPY[profile](2), 2_000_001
    if dtype == "float32":
        text, scale, wanted = "exponential", 1, random.standard_exponential(count, dtype)
    else:
        scale = 49  # It is not 1 / (1 / 49).
        text, wanted = "exponential(scale=49)", random.exponential(scale, count)
    got = cursor.draw(count, dtype, text)[:]
    np.testing.assert_array_max_ulp(got, wanted, 4)
    assert np.mean(got != wanted) < 0.01
    if profile != "numpy-legacy":
        assert np.all((got == wanted) | (wanted > 7.69 * scale))
    assert cursor.draw(3, "float64")[:].tolist() == random.random(3).tolist()


@pytest.mark.parametrize("profile", NUMPY)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_choice_takes_a_long_array_as_numpy_does(profile, dtype):
    weights = np.random.default_rng(0).random(100_003) * (np.arange(100_003) % 3 != 0)
    p = (weights / weights.sum()).astype(dtype)
    tensor = tw.Cursor(3, profile=profile).draw(
        (100, 999), "int64", tw.Distribution("categorical", p=p)
    )
    wanted = NUMPY[profile](3).choice(len(p), (100, 999), p=p)
    np.testing.assert_array_equal(tensor[:], wanted, strict=True)
    np.testing.assert_array_equal(tensor[::-7, 5::11], wanted[::-7, 5::11])


def test_choice_without_replacement_is_refused():
    with pytest.raises(ValueError, match="no parameter .replace"):
        tw.Cursor(profile="numpy-default").draw(2, "int64", "categorical([1,1],replace=false)")


def test_a_spare_hides_no_overlap():
    cursor = tw.Cursor(0, profile="numpy-default")
    cursor.draw(1)
    with pytest.warns(UserWarning, match="same random words"):
        tw.Plan({"a": cursor.draw(100), "b": tw.Tensor(100, profile="numpy-default")})


def test_bernoulli_of_a_float64_tensor_draws_float64_uniforms():
    """As PyTorch 2.13.0 printed them."""
    cursor = tw.Cursor(3, profile="torch")
    assert cursor.draw(8, "float64", "bernoulli([0.5])")[...].tolist() == [1, 1, 0, 1, 0, 0, 1, 1]
    assert cursor.draw(2)[...].tolist() == pytest.approx([0.1756, 0.9492], abs=1e-4)


def test_what_is_left_over_is_what_numpy_keeps():
    cursor, random = tw.Cursor(1, profile="numpy-default"), np.random.default_rng(1)
    cursor.draw(3), random.random(3, np.float32)
    assert cursor.profile == f"numpy-default(spare={random.bit_generator.state['uinteger']})"
    assert cursor.counter == (0, 2)


def test_a_copy_goes_on_from_the_same_place():
    cursor = tw.Cursor(-3, profile="torch")
    cursor.draw(3, dist="normal")
    copies = [copy.copy(cursor), pickle.loads(pickle.dumps(cursor))]
    copies.append(tw.Cursor(cursor.seed, profile=cursor.profile, offset=cursor.counter.offset))
    with pytest.raises(ValueError, match="no distribution gamma"):
        cursor.draw(3, dist="gamma(2)")
    wanted = cursor.draw(4, dist="normal")
    assert "offset=8" in wanted.recipe and "torch(spare=" in wanted.recipe
    assert [other.draw(4, dist="normal") for other in copies] == [wanted] * 3


@pytest.mark.parametrize("profile", [None, "torch", "numpy-legacy"])
def test_threads_that_share_a_cursor_get_each_draw_once(profile):
    def draw(cursor):
        return cursor.draw(3, "float64", "normal").recipe

    def draw_and_copy(_):
        return draw(shared), draw(pickle.loads(pickle.dumps(shared)))

    shared, alone = tw.Cursor(1, profile=profile), tw.Cursor(1, profile=profile)
    expected = [draw(alone) for _ in range(401)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            drawn, copied = zip(*pool.map(draw_and_copy, range(400)), strict=True)
    finally:
        sys.setswitchinterval(interval)
    assert sorted(drawn) == sorted(expected[:-1])
    assert set(copied) <= set(expected)


def test_a_fork_in_the_middle_of_another_threads_draw_leaves_the_cursor_usable(run_python):
    code = """
        import os, signal, threading
        cursor, inside = tw.Cursor(), threading.Event()
        class Endless:
            def __index__(self):
                inside.set()
                threading.Event().wait()
        threading.Thread(target=cursor.draw, args=([Endless()],), daemon=True).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(60)
            print(cursor.draw(3) == tw.Tensor(3), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code) == "True"


def test_the_last_draw_costs_no_pass():
    cursor = tw.Cursor(0, profile="numpy-legacy")
    endless = cursor.draw(10**17, "float64", "normal")
    assert endless[0] == pytest.approx(np.random.RandomState(0).randn(), abs=1e-15)
    assert "numpy-legacy" in repr(cursor)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"profile": "jax"}, "no successive draws.*key_path"),
        ({"profile": "default_rng"}, "unknown.*numpy-default"),
        ({"profile": "torch", "name": "x"}, "no streams"),
        ({"profile": "numpy-default", "seed": -1}, "no negative seed"),
        ({"profile": "numpy-legacy", "seed": 2**32}, "32-bit seeds"),
        ({"profile": "torch-cuda", "offset": 2}, "multiples of 4"),
    ],
)
def test_a_bad_start_is_refused_at_once(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        tw.Cursor(**arguments)


@pytest.mark.parametrize(
    ("seed", "profile", "warns"),
    [
        (2**32, "jax", True),
        (-1, "jax", True),
        (2**32 - 1, "jax", False),
        (2**32, "jax(x64=true)", False),
        (-1, "jax(x64=false)", False),
        (-1, "torch", False),
    ],
)
def test_every_door_takes_the_seed_and_warns_alike(command_program, stub, seed, profile, warns):
    recipe = f"float32[3] seed={seed} profile={profile}"
    with warnings.catch_warnings(record=True, action="always") as caught:
        tensors = [
            tw.Tensor(3, seed=seed, profile=profile),
            tw.Tensor.from_recipe(f"float32[3] seed={seed}", profile=profile),
            tw.Plan.load(json.dumps({"tensors": {"x": recipe}}))["x"],
        ]
    assert ["x64=false" in str(warning.message) for warning in caught] == [True] * 3 * warns
    assert tensors[0] == tensors[1] == tensors[2]
    wanted = tensors[0][...].tobytes()

    flags = ["--shape", "3", "--seed", str(seed), "--profile", profile]
    for arguments in (flags, ["--recipe", recipe]):
        run = subprocess.run([command_program, "gen", *arguments, "-o", "-"], capture_output=True)
        assert (run.stdout, b"x64=false" in run.stderr) == (wanted, warns)
    assert stub.fetch(recipe=recipe) == wanted
    assert len(next(stub.generate(recipe=recipe)).header.warnings) == warns
