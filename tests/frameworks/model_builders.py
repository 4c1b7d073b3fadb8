"""Small ONNX and TFLite models for the tests of inputs, and the runtimes that judge them."""

import json

import flatbuffers
import numpy as np
import onnx
import onnx.parser
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import tensorwell as tw
from tensorwell.models import feed

onnxruntime.set_default_logger_severity(4)


def onnx_model(text, *, opset=21, **initializers):
    """From ONNX's own text syntax. Arrays become initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} graph {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name)
        for name, array in initializers.items()
    )
    return model


def table(*shape):
    """Each row holds its own number, so that an output shows which rows were read."""
    rows = np.arange(shape[0], dtype=np.float32).reshape(-1, *[1] * (len(shape) - 1))
    return np.broadcast_to(rows, shape).copy()


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def noise(*shape):
    return tw.Tensor(shape, seed=len(shape))[...]


def replays(plan, count=5):
    """The plan's arrays for several seeds, by way of its JSON."""
    saved = tw.Plan.load(json.loads(plan.to_json()))
    return [saved.replace(seed=seed).read() for seed in range(count)]


def runs(model, plan, count=5):
    """For each of several seeds, the inputs and onnxruntime's outputs, which are finite."""
    runner = session(model)
    results = [(arrays, runner.run(None, feed(arrays))) for arrays in replays(plan, count)]
    assert all(np.isfinite(output).all() for _, outputs in results for output in outputs)
    return results


class TfliteBuilder:
    """Tensors are known by their places in the subgraph that is being built."""

    def __init__(self):
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs, self.model.signatureDefs = [], [], []
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, name, dtype, shape, quantization=None):
        """A size of -1 is open, and stored as 1."""
        tensor = schema.TensorT()
        tensor.name, tensor.type = name, getattr(schema.TensorType, dtype.upper())
        tensor.shape = [abs(size) for size in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        if quantization:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = ([q] for q in quantization)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *description):
        self.graph.inputs.append(self.tensor(*description))
        return self.graph.inputs[-1]

    def constant(self, name, array, quantization=None):
        place = self.tensor(name, array.dtype.name, array.shape, quantization)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        self.graph.tensors[place].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return place

    def add(self, op, inputs, dtype, shape, quantization=None, options=None, **fields):
        """Returns the operator's result, which becomes the subgraph's output."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, op)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            vars(operator.builtinOptions).update(fields)
        result = self.tensor(f"{op.lower()}{len(self.graph.tensors)}", dtype, shape, quantization)
        operator.inputs, operator.outputs = list(inputs), [result]
        self.graph.operators.append(operator)
        self.graph.outputs = [result]
        return result

    def sign(self, key, *input_names):
        def entries(names, places):
            made = [schema.TensorMapT() for _ in names]
            for entry, name, place in zip(made, names, places, strict=True):
                entry.name, entry.tensorIndex = name, place
            return made

        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, len(self.model.subgraphs) - 1
        signature.inputs = entries(input_names, self.graph.inputs)
        signature.outputs = entries(["output"], self.graph.outputs)
        self.model.signatureDefs.append(signature)

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def run_tflite(model, arrays):
    interpreter = Interpreter(model_content=model, num_threads=1)
    for detail in interpreter.get_input_details():
        interpreter.resize_tensor_input(detail["index"], arrays[detail["name"]].shape, strict=True)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], arrays[detail["name"]])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
