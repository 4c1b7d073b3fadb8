"""What 0.2.0 pickled still loads, and means the same."""

import hashlib
import pickle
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
        "steps": "87741ba97f2578a6",
        "padded": "347b14df17156403",
        "lengths": "590e5d488b8ab811",
        "packed": "f04ed6b9f149e8e3",
        "choice": "9be0922625666cfa",
        "dirichlet": "5eb116d212adde85",
        "zipf": "aa2176c46405a05d",
        "negative seed": "86d1ed87cc3447d9",
        "pcg64": "53c56edc7cb2e930",
    }
    assert tensors["padded"].lengths() == tensors["lengths"]


def test_a_tensor_from_a_unix_socket(start_server, socket_path, monkeypatch):
    server = start_server("--listen", f"unix:{socket_path}")
    monkeypatch.chdir(socket_path.parent)  # The pickle's address is unix:socket.
    assert digest(load("remote")) == "f27d2a2256c6b1ce"
    server.stop()
    assert [call["bytes"] for call in server.logs("call") if call["bytes"]] == [96]


def test_a_plan():
    plan = load("values")["plan"]
    assert [(name, digest(tensor)) for name, tensor in plan.items()] == [
        ("ids", "37f7e0d60fa64b62"),
        ("a/w:0", "12fd9f3ef4f4b618"),
    ]
    assert plan == tw.Plan.load(STORED / "saved.json")


def test_a_quantised_tensor():
    q = load("values")["quantized"]
    assert [digest(part) for part in (q.data, q.packed, q.scales, q.values)] == [
        "a2c4aa9415990ad7",
        "849a0fb89b8919cd",
        "4304e01143ff15b0",
        "a3653c02e211b32c",
    ]
    assert q.tensor_scale == 4.990000161342323e-05


def test_cursors_go_on_from_their_last_draw():
    values = load("values")
    assert values["cursor"].draw(2) == tw.Tensor(2, seed=42, stream=1080464581000616832, offset=2)
    assert values["script"].draw(3, "float32", "normal") == tw.Tensor.from_recipe(
        "float32[3] normal offset=8 profile=torch(spare=0.5684312772806678)"
    )


def test_a_distribution_and_a_report():
    values = load("values")
    assert digest(tw.Tensor((3, 3), dist=values["distribution"])) == "34c20445179b0a07"
    (bad,) = values["report"].bad_shards
    assert not values["report"] and (bad.kind, bad.path) == ("unexpected", "x/00001.npy")
