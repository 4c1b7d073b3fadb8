"""What the docs of 0.1.0 show of the Python package. tests/frameworks covers `to_torch`."""

import copy
import hashlib
import json
import socket
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

STORED = Path(__file__).parent / "stored"
RECIPE = "float32[4,6] normal(0,2) seed=42"
DIGEST = "f27d2a2256c6b1ce10d7cf2505f0fb3d219e038209718c7d88da8d46897a69a3"
PLAN = {"seed": 42, "shard_bytes": 32, "tensors": {"x": "float32[5,4] normal", "y": "int8[3]"}}


def digest(values):
    return hashlib.sha256(np.asarray(values).tobytes()).hexdigest()


def test_making_tensors():
    tensor = tw.Tensor((4, 6), "float32", "normal(0,2)", seed=42)
    assert tensor.recipe == f"{RECIPE} engine=philox4x32 version=1"
    assert {tensor} == {
        tw.Tensor(shape="4x6", dtype=np.float32, dist=tw.Distribution("normal", 0, 2), seed="0x2a"),
        tw.Tensor([4, 6], dist=tw.Distribution("normal", stddev=2, mean=None), seed=42, version=1),
        tw.Tensor.from_recipe(recipe=f"{RECIPE}0", seed=42, threads=1, server=None),
        copy.copy(tensor),
        copy.deepcopy(tensor),
    }
    assert (tensor.shape, tensor.dtype, tensor.ndim, len(tensor)) == ((4, 6), np.float32, 2, 4)
    assert (tensor.size, tensor.nbytes) == (24, 96)
    assert (tensor.seed, tensor.stream, tensor.name, tensor.offset) == (42, 0, None, 0)

    stream, offset = tensor.next_counter
    assert tensor.next_counter == (0, 6) and tensor.next_counter._asdict()["offset"] == 6
    after = tw.Tensor(3, stream=stream + 1, offset=offset, threads=2)
    assert after == tw.Tensor.from_recipe("f32[3]", stream=1, offset=offset)
    named = tw.Tensor.from_recipe(RECIPE, name="a")
    assert (named.name, named.stream) == ("a", 0xAF63DC4C8601EC8C)


def test_the_values_of_every_keyword():
    tensors = [
        tw.Tensor(5, ml_dtypes.bfloat16, name="q"),
        tw.Tensor(5, "u8", "bits", engine="threefry2x32", offset=3),
        tw.Tensor(5, dist="uniform", seed=1, profile="tensorflow(seed2=7)"),
        tw.Tensor((2, 3), "int32", tw.Distribution("poisson", rate=[0.1, 5, 200])),
        tw.Tensor((2, 3), dist=f'normal(stddev=@"{STORED}/scales.npy")'),
        tw.Tensor((), "S4"),
    ]
    assert [digest(tensor)[:16] for tensor in tensors] == [
        "91ece61a1f8c4c10",
        "9268d7e30cedb7f5",
        "f180701d7f25943a",
        "05cf5709ca87d0df",
        "c50597d0ba874599",
        "0dae34ab113eca46",
    ]
    assert tensors[0][:].dtype == ml_dtypes.bfloat16


def test_reading():
    tensor = tw.Tensor.from_recipe(RECIPE)
    whole = np.asarray(tensor)
    assert digest(whole) == tensor.digest() == digest(list(tensor)) == DIGEST
    assert np.asarray(tensor, np.float64).tolist() == whole.tolist()
    for index in np.s_[..., 1, (-1, 2), (None, slice(None, None, -2))]:
        assert type(tensor[index]) is type(whole[index])
        np.testing.assert_array_equal(tensor[index], whole[index], strict=True)
        assert tensor.digest(index=index) == digest(whole[index])

    out = np.empty((6, 4), np.float32).T
    assert tensor.fill(out) is out and digest(out) == DIGEST
    assert tensor.fill(out=bytearray(24), index=3) == whole[3].tobytes()
    assert digest(tensor.to_dask().compute()) == DIGEST
    assert tensor.to_dask(chunks=(3, 6)).chunks == ((3, 1), (6,))


def test_errors(tmp_path):
    with pytest.raises(ValueError):
        tw.Tensor(2, dist="normal(0,-1)")
    with pytest.raises(ValueError):
        tw.Tensor(2).fill(np.empty(3, np.float32))
    with pytest.raises(IndexError):
        tw.Tensor(2)[2]
    with pytest.raises(MemoryError):
        tw.Tensor(10**18)[:]
    with pytest.raises(OSError):
        tw.verify_dataset(tmp_path / "absent")


def test_shuffling():
    rows = np.arange(12).reshape(6, 2)
    shuffled, indices = tw.shuffle(rows, seed=7, name="epoch 1")
    assert indices.tolist() == [4, 5, 2, 1, 0, 3] and indices.dtype == np.int64
    assert shuffled.tolist() == rows[indices].tolist()
    assert tw.unshuffle(array=shuffled, indices=indices).tolist() == rows.tolist()
    _, indices = tw.shuffle(array=rows, stream=1, offset=2, engine="philox4x32")
    assert indices.tolist() == [5, 4, 1, 3, 0, 2]


def test_servers(server, start_server, certificates, tmp_path):
    for address in (server.address, [server.address], tw.Server(addresses=server.address)):
        tensor = tw.Tensor.from_recipe(RECIPE, server=address)
        assert digest(tensor) == tensor.digest() == DIGEST

    token = tmp_path / "token"
    token.write_text("open-sesame-open-sesame")
    flags = [*certificates.server_flags(mutual=True), "--token-file", token, "--max-work", 10**6]
    address = start_server(*flags).address
    options = {
        "tls": True,
        "tls_ca": certificates.ca,
        "tls_cert": certificates.client_cert,
        "tls_key": certificates.client_key,
        "tls_server_name": "localhost",
        "connect_timeout": 60,
        "retry_timeout": 61,
        "silence_timeout": 62,
        "chunk_bytes": 16,
    }
    secure = tw.Server(address, token_file=token, **options)
    for allowed in (secure, tw.Server(address, token=token.read_text(), **options)):
        assert digest(tw.Tensor((4, 6), dist="normal(0,2)", seed=42, server=allowed)) == DIGEST

    with pytest.raises(PermissionError):
        tw.Tensor(2, server=tw.Server(address, **options))[:]
    with pytest.raises(tw.ServerError) as refusal:
        tw.Tensor(10**9, server=secure).digest()
    assert isinstance(refusal.value, RuntimeError)
    with socket.socket() as reserved, pytest.raises(ConnectionError):
        reserved.bind(("127.0.0.1", 0))
        dead = tw.Server(f"127.0.0.1:{reserved.getsockname()[1]}", connect_timeout=0.1)
        tw.Tensor(2, server=dead)[:]


def test_datasets(tmp_path):
    data = tmp_path / "data"
    first = tw.write_dataset(PLAN, data, worker="1/2", threads=1, progress=False)
    assert (first.shard_count, first.written_count, first.written_bytes) == (2, 2, 35)
    assert tw.verify_dataset(folder=str(data), worker=(1, 2), threads=1, progress=False).ok
    assert tw.write_dataset(plan=json.dumps(PLAN), folder=data).written_count == 2

    (data / "x/00002.npy").unlink()
    report = tw.verify_dataset(data)
    (bad,) = report.bad_shards
    assert isinstance(report, tw.DatasetReport) and isinstance(bad, tw.BadShard) and not report
    assert (report.shard_count, report.written_count, report.repaired_shards) == (4, 0, ())
    assert (bad.kind, bad.path, bad.tensor) == ("missing", "x/00002.npy", "x")
    assert (bad.first_bad_element, bad.holds) == ((4, 0), None) and bad.detail
    repaired = tw.write_dataset(data / "tensorwell-plan.json", data, repair=True)
    assert repaired and repaired.repaired_shards == (bad,)
    assert (
        digest(np.load(data / "x/00002.npy"))
        == "81956832417f7882598f9c6556dd4ae0fb6a3e5405224721c0ec5ab9bc842553"
    )


def test_datasets_on_a_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=1, processes=False, **loopback) as client:
        assert tw.write_dataset(STORED / "plan.json", tmp_path, client=client).written_count == 6
        assert tw.verify_dataset(tmp_path, client=client).ok
