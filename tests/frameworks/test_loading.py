"""Plans and datasets under PyTorch's DataLoader, and tensors as sharded JAX arrays."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support.manual import run_examples

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
data = torch.utils.data

DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu "
    "float4_e2m1fn_x2 int4_x2 int4 uint4"
)
PLAN = tw.Plan(
    {"row": "int64[50] iota", "image": "bfloat16[50,3,4] normal"},
    format="safetensors",
    rows_per_shard=8,
)


def raw(tensor):
    return tensor.reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_loads(plan, dataset, **options):
    rows = []
    for batch in data.DataLoader(dataset, batch_size=16, shuffle=True, **options):
        rows += (own := batch["row"].tolist())
        for name, tensor in plan.items():
            expected = tensor.to_torch(own)
            assert (batch[name].dtype, batch[name].shape) == (expected.dtype, expected.shape)
            assert raw(batch[name]) == raw(expected), name
    assert sorted(rows) == list(range(50)) != rows


@pytest.mark.parametrize("workers", [0, 1])
def test_every_dtype_that_pytorch_has(workers):
    recipes = [f"{dtype}{shape}" for dtype in DTYPES.split() for shape in ([50], [50, 2])]
    plan = tw.Plan({"row": "int64[50] iota", **{recipe: recipe for recipe in recipes}})
    assert_loads(plan, plan.to_torch_dataset(), num_workers=workers)


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
def test_a_stored_dataset(tmp_path, context):
    tw.write_dataset(PLAN, tmp_path)
    dataset = tw.open_dataset(tmp_path).to_torch_dataset()
    assert_loads(PLAN, dataset, num_workers=int(bool(context)), multiprocessing_context=context)


def test_a_bucket_in_forked_workers(s3):
    tw.write_dataset(PLAN, "s3://data/loading", storage_options=s3.options)
    dataset = tw.open_dataset("s3://data/loading", s3.options).to_torch_dataset()
    assert dataset[7]["row"] == 7
    assert_loads(PLAN, dataset, num_workers=2, multiprocessing_context="fork", timeout=120)


def test_a_shuffled_batch_is_one_read_of_each_tensor(monkeypatch):
    source = type(PLAN["row"]._source)
    open_window, readers = source.open, []
    monkeypatch.setattr(
        source, "open", lambda *given: readers.append(open_window(*given)) or readers[-1]
    )
    part, _ = data.random_split(PLAN.to_torch_dataset(), [40, 10])
    next(iter(data.DataLoader(part, batch_size=16, shuffle=True)))
    assert [reader.shape for reader in readers] == [[16], [16, 3, 4]]


def test_it_is_an_ordinary_dataset():
    dataset = PLAN.to_torch_dataset(names=["row"])
    assert [item["row"].item() for item in dataset] == list(range(50))
    both = next(iter(data.DataLoader(dataset + dataset, batch_size=100)))
    assert both["row"].tolist() == [*range(50)] * 2
    items = next(iter(data.DataLoader(dataset, batch_size=2, collate_fn=list)))
    assert items == [{"row": 0}, {"row": 1}]
    for recipe, message in ("S4[50]", "PyTorch .* lacks"), ("int8[49]", "49 rows"):
        with pytest.raises(ValueError, match=f"tensor 'bad'.*{message}"):
            tw.Plan({**PLAN, "bad": recipe}).to_torch_dataset()


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("reading.md", "A PyTorch dataset")["batch"]["labels"].dtype == torch.int64
    pytest.importorskip("jax")
    shown = run_examples("python.md", "Seeing a tensor", "JAX arrays")
    assert shown["stats"].count == 10**6 and shown["x"].sharding == shown["sharding"]


def test_to_jax_keeps_the_bytes_or_refuses():
    jax = pytest.importorskip("jax")
    for recipe in "bfloat16[4,3]", "float8_e4m3fn[5]", "int4[6]", "bool[]", "int32[0,2]":
        tensor = tw.Tensor.from_recipe(recipe)
        for array in tensor.to_jax(), tensor.to_jax(jax.devices()[0]):
            assert isinstance(array, jax.Array)
            assert (array.dtype, array.shape) == (tensor.dtype, tensor.shape)
            assert np.asarray(array).tobytes() == tensor[...].tobytes()
    wide = tw.Tensor(3, "uint64", "bits")
    with jax.enable_x64(True):
        assert wide.to_jax().tolist() == wide[:].tolist()
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        wide.to_jax()
    with pytest.raises(ValueError, match="JAX lacks"):
        tw.Tensor(3, "S4").to_jax()
    with pytest.raises(ValueError, match="sharding is of type str"):
        tw.Tensor(3).to_jax("cpu")


def test_each_jax_process_makes_only_its_own_shards(reserve_address):
    pytest.importorskip("jax")
    program = textwrap.dedent("""
        import sys, jax, numpy as np, tensorwell as tw
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        address, rank = sys.argv[1], int(sys.argv[2])
        jax.config.update("jax_num_cpu_devices", 2)
        jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(
            address, 2, rank,
            cluster_detection_method="deactivate", coordinator_bind_address=address,
        )
        mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y"))
        tensor = tw.Tensor((8, 6), "bfloat16", "normal")
        whole, source = tensor[...], type(tensor._source)
        fill, made = source.fill, []
        source.fill = lambda *given: made.append(given[1].shape) or fill(*given)
        for spec, shapes in (P("x", "y"), [[4, 3]] * 2), (P("x"), [[4, 6]]), (P(), [[8, 6]]):
            made.clear()
            array = tensor.to_jax(NamedSharding(mesh, spec))
            assert made == shapes and array.shape == (8, 6), made
            assert array.sharding == NamedSharding(mesh, spec)
            assert len(array.addressable_shards) == 2
            for shard in array.addressable_shards:
                assert np.array_equal(shard.data, whole[shard.index])
        with jax.set_mesh(mesh):
            assert tensor.to_jax(P("y")).sharding.spec == P("y")
    """)
    command = [sys.executable, "-c", program, reserve_address()]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    processes = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
