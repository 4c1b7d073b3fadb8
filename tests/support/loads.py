"""Requests that load a server, and ways to watch it."""

import hashlib
import struct

from support.server import wait_until

MIB = 1 << 20
TERABYTE = "float32[250000000000]"
# The only way to its last element is through all the others.
FAR_SEQUENTIAL = {"recipe": "i32[100000000000] uniform(0,1000) profile=tflite", "slice": "-1"}
# Keeps a client from buffering megabytes of each stream that it does not read.
NARROW_WINDOW = [("grpc.http2.bdp_probe", 0)]


def wait_for_level(server, name, level, password=None):
    wait_until(
        lambda: server.metrics(password)[f"tensorwell_{name}"] == level, f"{name} is {level}"
    )


def wait_until_idle(server):
    for name in ("active_streams", "heavy_streams", "budget_used_bytes"):
        wait_for_level(server, name, 0)


def refusals(limit):
    return f'refusals_total{{limit="{limit}"}}'


def weights_request(stub, count):
    spec = {"dtype": "DTYPE_INT32", "shape": [10**7], "distribution": {"categorical": {}}}
    request = stub.wire.message("GenerateTensorRequest", spec=spec)
    # Joined on the wire, as millions of Python floats would take seconds.
    values = struct.pack("<d", 1.0) * count
    weights = request.spec.distribution.categorical
    number = weights.DESCRIPTOR.fields_by_name["weights"].number
    weights.MergeFromString(delimited(number, values))
    return request


def attach_weights(request, count):
    """Gives the request a parameter tensor, and returns the distribution that names it."""
    raw = struct.pack("<2d", 1.0, 3.0) * (count // 2)
    request.parameter_tensors.add(raw_values=raw)
    return f"categorical(sha256:{hashlib.sha256(raw).hexdigest()}[{count}])"


def delimited(number, payload):
    """One field of a message."""
    prefix, size = bytearray([number << 3 | 2]), len(payload)
    while size > 127:
        prefix.append(size & 127 | 128)
        size >>= 7
    return bytes([*prefix, size]) + payload
