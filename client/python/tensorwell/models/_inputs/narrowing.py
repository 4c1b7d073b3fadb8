"""The pass that finds each input's domain, from the outputs back."""

from __future__ import annotations

from tensorwell.models._inputs.domains import FREE
from tensorwell.models._inputs.graph import Graph, Node
from tensorwell.models._inputs.limits import Cause, spend


def infer_domains(graph: Graph) -> None:
    """Gives each input the domain that all its uses allow.

    A guard is a clamp or a condition that keeps an index within its table. The first pass ignores
    guards, so that indices are spread over the whole table. A second pass relies on them for any
    input that is left with no valid value, such as ids that pick between two tables.
    """
    _narrow(graph)
    settled = {v: v.domain for v in graph.inputs.values() if not v.domain.without_holes().is_empty}
    if len(settled) == len(graph.inputs):
        return
    for node in graph.nodes:
        node.trusts_guards = True
        for value in filter(None, node.inputs):
            value.domain = FREE
    _narrow(graph)
    for value, domain in settled.items():
        value.domain = domain


def _narrow(graph: Graph) -> None:
    varying = {value for value in graph.inputs.values() if value.constant is None}
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(output for output in node.outputs if output.elements is None)
    for node in reversed(graph.nodes):
        cost = _cost_of_rule(node)
        for position, value in enumerate(node.inputs):
            if value not in varying or (rule := node.rule(position)) is None:
                continue
            spend(cost, Cause.BOUNDS)
            if not (allowed := rule(node, position)).is_free:
                allowed = allowed.unbroadcast(value.shape)
                value.domain &= allowed.rounded() if value.is_integer else allowed


def _cost_of_rule(node: Node) -> int:
    """Bounds the bytes that a rule handles: all the node's values, and one name for its reason."""
    values = [*filter(None, node.inputs), *node.outputs]
    constants = sum(4 * known.size for value in values if (known := value.elements) is not None)
    bounds = sum(output.domain.low.nbytes + output.domain.high.nbytes for output in node.outputs)
    return len(values) + constants + bounds + max(len(value.name) for value in values)
