"""Checkpoints whose weights are a hole in the file, so that they may be of any size."""

import json
import math
import re


def write_checkpoint(folder, tensors, config=None, data=None):
    """`tensors` has shapes, and dtypes as a header spells them. `data` has the bytes of some."""
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        bits = 8 if dtype == "BOOL" else int(re.search("[0-9]+", dtype)[0])
        start, end = end, end + math.prod(shape) * bits // 8
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate((first := file.tell()) + end)
        for name, values in (data or {}).items():
            file.seek(first + header[name]["data_offsets"][0])
            file.write(values)
    (folder / "config.json").write_text(json.dumps(config or {}))
    return folder
