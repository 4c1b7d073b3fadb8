"""Writes sets of inputs as the folders that benchmarks and ONNX's test runners read."""

from __future__ import annotations

import hashlib
import urllib.parse
from pathlib import Path

from tensorwell import Plan, Tensor
from tensorwell._base.extras import importing_extra
from tensorwell._files.output import output_file

# File systems allow 255, and a file has a longer name until it is whole.
_MAX_NAME_LENGTH = 200
_PACKED_DTYPES = ("int4", "uint4", "float4_e2m1fn")


def file_name(name: str) -> str:
    """The name itself if it is plain, and otherwise with URL escapes. It is never a path.

    Different names get different files. Colons and commas are escaped since they part the items
    in the flags of trtexec and benchmark_model.
    """
    escaped = urllib.parse.quote(name, safe="")
    if escaped.startswith("."):
        escaped = f"%2E{escaped[1:]}"
    if 0 < len(escaped) <= _MAX_NAME_LENGTH:
        return escaped
    return f"{escaped[: _MAX_NAME_LENGTH - 17]}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def raw_paths(plan: Plan, folder: Path) -> list[Path]:
    return [folder / file_name(name) for name in plan]


def onnx_paths(plan: Plan, folder: Path) -> list[Path]:
    """`input_N.pb`, numbered in the order of the model's inputs."""
    return [folder / f"input_{number}.pb" for number in range(len(plan))]


def write_raw(plan: Plan, folder: Path, string_terminator: bytes) -> None:
    """One file for each input and no other, since perf_analyzer refuses a folder that has more."""
    folder.mkdir(parents=True, exist_ok=True)
    for path, tensor in zip(raw_paths(plan, folder), plan.values(), strict=True):
        with output_file(path) as file:
            file.write(_raw_bytes(tensor, string_terminator))


def benchmark_model_inputs(plan: Plan, folder: Path) -> list[str]:
    """The flags that give benchmark_model a raw folder.

    It binds the items of --input_layer by position. Their names only tie them to the files.
    """
    names = [file_name(name) for name in plan]
    shapes = (",".join(map(str, tensor.shape)) for tensor in plan.values())
    files = (f"{name}:{str(folder / name).replace(':', '::')}" for name in names)
    return [
        f"--input_layer={','.join(names)}",
        f"--input_layer_shape={':'.join(shapes)}",
        f"--input_layer_value_files={','.join(files)}",
    ]


def write_test_data_set(plan: Plan, folder: Path) -> None:
    with importing_extra("models"):
        import onnx

    folder.mkdir(parents=True, exist_ok=True)
    for path, (name, tensor) in zip(onnx_paths(plan, folder), plan.items(), strict=True):
        array = tensor[...]
        stored = array.astype(object) if array.dtype.kind == "S" else array
        with output_file(path) as file:
            file.write(onnx.numpy_helper.from_array(stored, name).SerializeToString())


def _raw_bytes(tensor: Tensor, string_terminator: bytes) -> bytes:
    array = tensor[...]
    if array.dtype.kind == "S":
        return b"".join(text + string_terminator for text in array.flat)
    if array.dtype.name in _PACKED_DTYPES:
        with importing_extra("models"):
            import onnx
        return bytes(onnx.numpy_helper.from_array(array).raw_data)
    return bytes(array.tobytes())
