"""Puts a graph's nodes in an order in which they can run, as onnxruntime does."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Sequence

import onnx

from tensorwell.models._inputs.limits import INTEGER_BYTES, Cause, ModelError, spend


def in_running_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
    if len(nodes) < 2:
        return nodes
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = {
        i: [makers[name] for name in _names_read(node) if name in makers]
        for i, node in enumerate(nodes)
    }
    if all(maker < i for i, found in needs.items() for maker in found):
        return nodes
    try:
        return [nodes[i] for i in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        name = nodes[error.args[1][0]].output[0]
        raise ModelError(f"is damaged: {name!r} is computed from itself") from None


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's operands, and what its subgraphs read from outside."""
    yield from node.input
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {part.name for part in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in _names_read(inner)]
        spend(INTEGER_BYTES * (len(own) + len(read)), Cause.NODES)
        yield from (name for name in (*read, *(o.name for o in graph.output)) if name not in own)
