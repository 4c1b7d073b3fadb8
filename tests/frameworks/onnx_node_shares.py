"""Prints, as JSON, which of ONNX's node tests onnxruntime runs on inferred and on default inputs.

A test counts only if onnxruntime runs it on its own data, with finite outputs. To pass, its outputs
must be finite for each seed. This is a program of its own so that it can limit its memory: default
ranges ask some operators for gigabytes.
"""

import json
import resource
import warnings

import numpy as np
import onnx
from model_builders import session
from onnx.backend.test.loader import load_model_tests

import tensorwell as tw
from tensorwell.models import feed, inputs

SEEDS = range(3)
SPARE_BYTES = 2**29


def runs(runner, make_inputs, *arguments):
    try:
        outputs = runner.run(None, make_inputs(*arguments))
    except Exception:  # onnxruntime's errors have no other common base.
        return False
    arrays = [output for output in outputs if isinstance(output, np.ndarray)]
    floats = [array for array in arrays if array.dtype.kind == "f" and array.size]
    return all(np.isfinite([array.min(), array.max()]).all() for array in floats)


def own_inputs(case):
    def fed(given):
        if isinstance(given, onnx.TensorProto):
            given = onnx.numpy_helper.to_array(given)
        return given if isinstance(given, list) else feed({"": given})[""]

    pairs = zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    return {info.name: fed(given) for info, given in pairs}


def inferred_inputs(case, seed):
    return feed(inputs(case.model, seed=seed))


def default_inputs(case, seed):
    def tensor(info):
        kind = (
            info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type
        )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
        shape = [
            dim.dim_value if dim.HasField("dim_value") else 1 for dim in kind.tensor_type.shape.dim
        ]
        return tw.Tensor(shape, "S16" if dtype.kind == "O" else dtype, seed=seed, name=info.name)

    return feed({info.name: tensor(info) for info in case.model.graph.input})


def limit_memory():
    with open("/proc/self/statm") as statm:
        used = int(statm.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, used + SPARE_BYTES))


def main():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    limit_memory()
    result = {"total": len(cases), "counted": [], "inferred": [], "default": []}
    for case in cases:
        try:
            runner = session(case.model)
        except Exception:
            continue
        if not case.model.graph.input or not runs(runner, own_inputs, case):
            continue
        result["counted"].append(case.name)
        for key, make_inputs in (("inferred", inferred_inputs), ("default", default_inputs)):
            if all(runs(runner, make_inputs, case, seed) for seed in SEEDS):
                result[key].append(case.name)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
