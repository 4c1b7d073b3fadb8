"""Times planning the weights of a checkpoint that is laid out as DeepSeek-V3's is, in float8.

The files are sparse, so they take no room. Each run is a process of its own, whose imports are
not timed.
"""

import json
import math
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

WIDTH, LAYERS, DENSE_LAYERS, EXPERTS, BLOCK, RUNS = 7168, 61, 3, 256, 128, 5
ATTENTION = {
    "q_a_proj": (1536, WIDTH),
    "q_b_proj": (24576, 1536),
    "kv_a_proj_with_mqa": (576, WIDTH),
    "kv_b_proj": (32768, 512),
    "o_proj": (WIDTH, 16384),
}
BYTES = {"F8_E4M3": 1, "BF16": 2, "F32": 4}


def tensors_of(layer: int) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    matrices = {f"self_attn.{name}": shape for name, shape in ATTENTION.items()}
    mlps = {"mlp": 18432}
    if layer >= DENSE_LAYERS:
        mlps = {f"mlp.experts.{i}": 2048 for i in range(EXPERTS)} | {"mlp.shared_experts": 2048}
        yield f"model.layers.{layer}.mlp.gate.weight", "BF16", (EXPERTS, WIDTH)
    for mlp, inner in mlps.items():
        matrices |= {f"{mlp}.{name}": (inner, WIDTH) for name in ("gate_proj", "up_proj")}
        matrices[f"{mlp}.down_proj"] = (WIDTH, inner)
    for name, shape in matrices.items():
        blocks = tuple(math.ceil(size / BLOCK) for size in shape)
        yield f"model.layers.{layer}.{name}.weight", "F8_E4M3", shape
        yield f"model.layers.{layer}.{name}.weight_scale_inv", "F32", blocks
    for name in ("input_layernorm", "post_attention_layernorm"):
        yield f"model.layers.{layer}.{name}.weight", "BF16", (WIDTH,)
    if layer == 0:
        for name in ("model.embed_tokens", "lm_head"):
            yield f"{name}.weight", "BF16", (129280, WIDTH)


def write_checkpoint(folder: Path) -> None:
    file_of: dict[str, str] = {}
    for layer in range(LAYERS):
        header, end = {}, 0
        for name, dtype, shape in tensors_of(layer):
            start, end = end, end + math.prod(shape) * BYTES[dtype]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header).encode()
        with (path := folder / f"{layer}.safetensors").open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.truncate(file.tell() + end)
        file_of |= dict.fromkeys(header, path.name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": file_of}))


def plan(folder: str) -> None:
    from tensorwell.models import weights

    start = time.perf_counter()
    made = weights(folder)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([len(made), seconds, peak / 1024]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(Path(folder))
        command = [sys.executable, __file__, folder]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(RUNS)]
    count, seconds, peak = map(statistics.median, zip(*runs, strict=True))
    print(f"{count:,} tensors: {seconds:.2f} s and {peak:,.0f} MiB, the medians of {RUNS} runs")


if __name__ == "__main__":
    plan(sys.argv[1]) if sys.argv[1:] else main()
