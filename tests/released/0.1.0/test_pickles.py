"""What 0.1.0 pickled still loads, and means the same."""

import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

STORED = Path(__file__).parent / "stored"


def load(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


def digest(tensor):
    return hashlib.sha256(np.asarray(tensor).tobytes()).hexdigest()[:16]


def test_tensors():
    tensors = load("tensors")
    assert {name: digest(tensor) for name, tensor in tensors.items()} == {
        "plain": "91f4034563e1129f",
        "small": "7a4858909e788a76",
        "large": "8221163791d15532",
        "profile": "89519a133f058aed",
    }
    made = tw.Tensor((4, 6), "bfloat16", "normal(0,0.02)", seed=42, name="q")
    assert tensors["plain"] == made and hash(tensors["plain"]) == hash(made)
    assert pickle.loads(pickle.dumps(tensors)) == tensors


@pytest.mark.parametrize("name", ["plain", "token", "secure"])
def test_tensors_with_a_server(name, start_server, certificates, tmp_path, monkeypatch):
    # The pickle names its files as /proc/self/cwd/NAME, and has a port for this test to replace.
    monkeypatch.chdir(tmp_path)
    for path in (certificates.ca, certificates.client_cert, certificates.client_key):
        shutil.copy(path, tmp_path)
    Path("token").write_text("open-sesame-open-sesame\n")
    flags = [] if name == "plain" else ["--token-file", "token"]
    if name == "secure":
        flags += certificates.server_flags(mutual=True)
    server = start_server(*flags)
    data = (STORED / "remote.pickle").read_bytes().replace(b":65535", b":%05d" % server.port)

    assert digest(pickle.loads(data)[name]) == "bb4e0c2d902dcf63"
    server.stop()
    assert [call["bytes"] for call in server.logs("call") if call["bytes"]] == [96]


def test_a_distribution_a_counter_and_an_error():
    values = load("values")
    assert digest(tw.Tensor((2, 3), dist=values["distribution"])) == "de33d22097e8297c"
    assert isinstance(values["counter"], tw.Counter)
    assert (values["counter"].stream, values["counter"].offset) == (1, 2)
    assert isinstance(values["error"], tw.ServerError) and str(values["error"]) == "too old"


def test_reports():
    verified, repaired = load("values")["verified"], load("values")["repaired"]
    assert isinstance(verified, tw.DatasetReport) and not verified and repaired.ok
    assert (repaired.shard_count, repaired.written_count, repaired.written_bytes) == (3, 2, 16)
    assert repaired.repaired_shards == verified.bad_shards
    swapped, missing = verified.bad_shards
    assert isinstance(swapped, tw.BadShard) and missing.kind == "missing"
    assert (swapped.kind, swapped.path, swapped.tensor) == ("swapped", "x/00001.npy", "x")
    assert (swapped.first_bad_element, swapped.holds) == ((2,), "x/00000.npy")
    assert swapped.detail in str(swapped) and swapped.path in repr(verified)
