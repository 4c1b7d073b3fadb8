"""Times a random checkpoint against transformers' initialisation and `save_pretrained`.

Run it with a Python that has transformers and this package. Each run is a process of its own,
whose imports are not timed. The runs alternate, so that both sides meet the same load.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The sizes of SmolLM2-135M and Llama 3.2 1B.
MODELS = {
    "135M": {
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49152,
    },
    "1.2B": {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    },
}


def with_transformers(model: str, folder: Path) -> float:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM  # noqa: F401

    start = time.perf_counter()
    config = LlamaConfig(**MODELS[model], tie_word_embeddings=True)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        folder / "theirs"
    )
    return time.perf_counter() - start


def with_tensorwell(model: str, folder: Path) -> float:
    """Plans from the headers of what transformers has just saved."""
    from tensorwell.models import write_weights

    start = time.perf_counter()
    write_weights(folder / "theirs", folder / "ours")
    return time.perf_counter() - start


WRITERS = {"transformers": with_transformers, "tensorwell": with_tensorwell}


def measure(writer: str, model: str, folder: Path) -> list[float]:
    """Seconds, and the peak resident MiB."""
    os.sync()  # transformers does not sync, and its pages would be flushed on our time.
    command = [sys.executable, __file__, "--child", writer, model, "--folder", str(folder)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each; the median is shown")
    parser.add_argument("--folder", type=Path, help="on the disk to measure; it needs 5 GB")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.child:
        seconds = WRITERS[flags.child[0]](flags.child[1], flags.folder)
        print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))
        return

    print(f"{len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.1f} before\n")
    print("| Parameters | transformers | tensorwell | Ratio |\n|---|--:|--:|--:|")
    for model in MODELS:
        runs = []
        for _ in range(flags.runs):
            folder = Path(tempfile.mkdtemp(dir=flags.folder))
            try:
                runs.append([x for writer in WRITERS for x in measure(writer, model, folder)])
            finally:
                shutil.rmtree(folder)
        theirs, their_peak, ours, our_peak = map(statistics.median, zip(*runs, strict=True))
        costs = f"{theirs:.2f} s, {their_peak:,.0f} MiB | {ours:.2f} s, {our_peak:,.0f} MiB"
        print(f"| {model} | {costs} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
