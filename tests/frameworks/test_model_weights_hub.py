"""Reading from a hub on loopback that fails. CI runs this with an old and a new hub client."""

import http.server
import json
import socket
import threading
import types

import numpy as np
import pytest

constants = pytest.importorskip("huggingface_hub.constants")
safetensors_numpy = pytest.importorskip("safetensors.numpy")
models = pytest.importorskip("tensorwell.models")

COMMIT = "c" * 40
LISTING, FILES = "/api/models/org/toy", f"/org/toy/resolve/{COMMIT}/"
WEIGHTS = "model.safetensors"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        name = "listing" if self.path.startswith(LISTING) else self.path.removeprefix(FILES)
        hub.asked.append(self.path)
        fault = next(hub.faults.get(name, iter(())), None)
        if fault == "silence":
            hub.ending.wait()
            return
        listing = {"sha": COMMIT, "siblings": [{"rfilename": file} for file in hub.files]}
        body, status = hub.files.get(name, json.dumps(listing).encode()), 200
        if isinstance(fault, int):
            body, status = b"", fault
        elif wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            body, status = body[first : last + 1], 206 if body else 416
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if fault == "stall":
            self.wfile.write(body[:1])
            hub.ending.wait()
        else:
            hub.sent += len(body)
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    """`faults` gives a file's next answers, and `waits` has the pauses that the client skipped."""
    hub = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    tensors = {f"{'long' * 50}.{i}.weight": np.zeros((40, 40), "float32") for i in range(500)}
    hub.files = {WEIGHTS: safetensors_numpy.save(tensors), "config.json": b"{}", "merges.txt": b""}
    hub.faults, hub.asked, hub.waits, hub.sent, hub.ending = {}, [], [], 0, threading.Event()
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *rest, **keywords):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    clock = types.SimpleNamespace(sleep=hub.waits.append)
    monkeypatch.setattr("huggingface_hub.utils._http.time", clock)
    threading.Thread(target=hub.serve_forever, args=[0.01]).start()
    yield hub
    hub.ending.set()
    hub.shutdown()
    hub.server_close()


def test_the_hub_gives_what_a_folder_does_and_sends_no_weights(hub, tmp_path):
    for name, data in hub.files.items():
        (tmp_path / name).write_bytes(data)
    assert models.weights("org/toy", revision="refs/pr/1") == models.weights(tmp_path)
    assert hub.asked[0] == f"{LISTING}/revision/refs%2Fpr%2F1"
    assert hub.sent < len(hub.files[WEIGHTS]) / 10


def test_of_the_data_only_a_computed_tensor_is_fetched(hub):
    decay = np.linspace(1, 0, 7, dtype="float32")
    weights = {name: np.ones((999, 999), "float32") for name in ("a.weight", "z.weight")}
    hub.files[WEIGHTS] = safetensors_numpy.save(weights | {"key_decay": decay})
    assert (models.weights("org/toy")["key_decay"][:] == decay).all()
    assert hub.sent < len(hub.files[WEIGHTS]) / 50


def test_a_model_with_only_a_configuration_is_built(hub):
    pytest.importorskip("transformers")
    config = {"model_type": "gpt2", "n_layer": 1, "n_embd": 24, "vocab_size": 9}
    hub.files = {"config.json": json.dumps(config).encode(), "pytorch_model.bin": b"weights"}
    assert models.weights("org/toy")["transformer.wte.weight"].shape == (9, 24)
    assert hub.asked == [LISTING, f"{FILES}config.json"]


@pytest.mark.parametrize("name", ["listing", WEIGHTS, "config.json", "merges.txt"])
def test_a_busy_hub_is_asked_again_after_longer_and_longer(hub, name, tmp_path):
    hub.faults[name] = iter([429, 503, 500, 502, 504])
    assert models.write_weights("org/toy", tmp_path).ok
    assert hub.waits == [1, 2, 4, 8, 8]
    assert (tmp_path / "merges.txt").read_bytes() == b""


@pytest.mark.parametrize("name", ["listing", WEIGHTS, "config.json"])
def test_an_answer_that_stalls_is_asked_for_again(hub, name, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.2)
    hub.faults[name] = iter(["silence", "stall"])
    assert len(models.weights("org/toy")) == 500
    assert hub.waits[:2] == [1, 2]


@pytest.mark.parametrize("name", ["listing", WEIGHTS])
@pytest.mark.parametrize(("status", "waits"), [(429, 5), (503, 5), (404, 0), (401, 0)])
def test_a_lasting_failure_is_named(hub, name, status, waits):
    hub.faults[name] = iter([status] * 99)
    with pytest.raises(OSError, match=f"(?s)org/toy.*{status}"):
        models.weights("org/toy")
    assert len(hub.waits) == waits


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        (b"{", 1 << 40, "header of org/toy/model.safetensors is larger than the limit"),
        (b'{"w":', 99, "truncated or damaged"),
        (b"PK", 2, "not a safetensors file"),
        (b'{"w": {"dtype": "F32", "shape": ["2] bits"]}}', None, "'w' has no valid"),
        (b'{"g_idx": {"dtype": "I32", "shape": [1000000000000]}}', None, "'g_idx'.*limit"),
    ],
)
def test_a_bad_header_is_named(hub, header, size, message):
    hub.files[WEIGHTS] = (size or len(header)).to_bytes(8, "little") + header
    with pytest.raises(ValueError, match=message):
        models.weights("org/toy")
