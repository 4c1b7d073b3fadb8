"""Rules that give an operator's demands on sizes, and fill in the shapes of its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from tensorwell.models._inputs.demands import Demand, Relation, at_least, multiple, total
from tensorwell.models._inputs.domains import Shape
from tensorwell.models._inputs.graph import Node, Value
from tensorwell.models._inputs.limits import MAX_RANK, PART_BYTES, Cause, check_rank, spend

SizeRule: TypeAlias = Callable[[Node], Iterable[Demand]]

_MAX_SIZE = 2**63 - 1


def demands_of(rule: SizeRule | None, node: Node) -> list[Demand]:
    if rule is None:
        return []
    try:
        demands = [*rule(node)]
    except (ValueError, LookupError, TypeError, ArithmeticError):
        return []  # Such a node fails if it runs, but may be in a branch that does not.
    spend(PART_BYTES // 8 * len(demands), Cause.SHAPES)
    return demands


def give(node: Node, shape: Shape | None, output: int = 0) -> None:
    """Fills in an output's shape. A size that no tensor can have stays unknown."""
    if shape is not None and output < len(node.outputs):
        check_rank(node.outputs[output].name, len(shape))
        sizes = [size if size is not None and 0 <= size <= _MAX_SIZE else None for size in shape]
        node.outputs[output].fill_shape(sizes)


def integers_of(value: Value) -> list[int] | None:
    """The elements of a constant that is short enough to describe axes."""
    if value.constant is None or value.constant.size > 2 * MAX_RANK:
        return None
    return [int(number) for number in value.constant.flat]


def integer_of(value: Value) -> int | None:
    return None if (number := value.sole_element) is None else int(number)


def product(sizes: Shape) -> int | None:
    known = [size for size in sizes if size is not None]
    return math.prod(known) if len(known) == len(sizes) else None


def all_of(*rules: SizeRule) -> SizeRule:
    return lambda node: [demand for rule in rules for demand in rule(node)]


def laid_out(text: str) -> SizeRule:
    """From the axes of each operand and output, as in "* k, k n -> * n".

    Axes with one name have one size, and a number is a size. `*` is a name for any number of axes.
    `_` and `...` are one and any number of axes that have no name. An operand that is left out, or
    has another rank, is passed over.
    """
    operands, _, outputs = text.partition("->")
    operand_axes, output_axes = (
        [part.split() for part in side.split(",")] for side in (operands, outputs)
    )

    def rule(node: Node) -> Iterator[Demand]:
        sizes: dict[str, Shape] = {}
        for position, names in enumerate(operand_axes):
            for name, found in _named_axes(names, node.operand(position).shape):
                if name.isdecimal():
                    yield Demand(found[0], int(name))
                elif name in sizes and len(found) == len(sizes[name]):
                    yield from map(Demand, found, sizes[name])
                if name not in ("_", "...") and sizes.get(name, [None]) == [None]:
                    sizes[name] = found
        for output, names in enumerate(output_axes):
            if names and ("*" in sizes or "*" not in names):
                give(node, [size for name in names for size in sizes.get(name, [None])], output)

    return rule


def _named_axes(names: Sequence[str], shape: Shape | None) -> Iterator[tuple[str, Shape]]:
    is_open = "*" in names or "..." in names
    spare = len(shape or ()) - len(names) + is_open
    if shape is None or spare < 0 or (spare > 0 and not is_open):
        return
    start = 0
    for name in names:
        count = spare if name in ("*", "...") else 1
        yield name, [*shape[start : start + count]]
        start += count


like_first = laid_out("* -> *")


def broadcast_together(shapes: Sequence[Shape]) -> tuple[list[int | None], list[Demand]]:
    result: list[int | None] = []
    demands = []
    for shape in shapes:
        for axis in range(-min(len(shape), len(result)), 0):
            size, other = shape[axis], result[axis]
            demands.append(Demand(size, other, Relation.BROADCAST))
            if other == 1 or (other is None and size != 1):
                result[axis] = size
        result[:0] = shape[: max(len(shape) - len(result), 0)]
    return result, demands


def broadcast(node: Node) -> list[Demand]:
    return broadcast_of(node, node.inputs)


def broadcast_of(node: Node, operands: Sequence[Value | None]) -> list[Demand]:
    shapes = [value.shape for value in operands if value is not None and value.shape is not None]
    shape, demands = broadcast_together(shapes)
    if len(shapes) == len(operands):
        give(node, shape)
    return demands


def divided(node: Node) -> list[Demand]:
    """A divisor that is computed from sizes must not be 0, as that of one frame's variance is."""
    number = node.operand(1).sole_element if node.operand(1).size == 1 else None
    count = abs(int(number)) if number is not None and number.is_integer() else None
    return [*broadcast(node), at_least(count, 1, is_wish=True)]


def expanded(node: Node) -> list[Demand]:
    shape, wanted = node.operand(0).shape, integers_of(node.operand(1))
    if shape is None or wanted is None:
        return []
    result, demands = broadcast_together([shape, wanted])
    give(node, result)
    return demands


def joined(node: Node) -> Iterator[Demand]:
    shapes = [value.shape for value in filter(None, node.inputs) if value.shape]
    if not shapes or any(len(shape) != len(shapes[0]) for shape in shapes):
        return
    result, axis = [*shapes[0]], node.attributes.get("axis", 0) % len(shapes[0])
    for shape in shapes[1:]:
        yield from (Demand(size, result[i]) for i, size in enumerate(shape) if i != axis)
    result[axis] = total(*(node.operand(i).size_of(axis) for i in range(len(node.inputs))))
    give(node, result)


def reshaped_to(node: Node, sizes: Shape) -> Iterator[Demand]:
    """One of `sizes` may be -1, for whatever is left."""
    count, given = node.operand(0).size, product([size for size in sizes if size != -1])
    yield multiple(count, given) if -1 in sizes else Demand(count, given)
    rest = count // given if count is not None and given else None
    give(node, [rest if size == -1 else size for size in sizes])


def multiplied(node: Node, a: Shape | None, b: Shape | None) -> Iterator[Demand]:
    """For a product of matrices that have these shapes."""
    if not a or not b:
        return
    batch, demands = broadcast_together([a[:-2], b[:-2]])
    yield Demand(a[-1], b[max(len(b) - 2, 0)])
    yield from demands
    give(node, [*batch, *a[-2:-1], *b[1:][-1:]])


def product_with_flips(*keys: str) -> SizeRule:
    """`keys` name the attributes that swap the last two axes of each factor."""

    def rule(node: Node) -> Iterator[Demand]:
        shapes = [[*(node.operand(i).shape or ())] for i in range(2)]
        for shape, key in zip(shapes, keys, strict=True):
            if node.attributes.get(key):
                shape[-2:] = shape[:-3:-1]
        return multiplied(node, shapes[0], shapes[1])

    return rule


def looked_up(node: Node) -> Iterator[Demand]:
    """For a gather along an axis. Indices that the graph computes must lie within it."""
    table, places, axis = node.operand(0), node.operand(1), node.attributes.get("axis", 0)
    known = places.elements
    if known is None or known.size == 0:
        yield at_least(None, None)
    else:
        spend(known.size, Cause.SHAPES)
        yield at_least(table.size_of(axis), max(int(known.max()) + 1, -int(known.min())))


def in_blocks(node: Node, block: int, channel_axis: int, *, to_depth: bool) -> Iterator[Demand]:
    """For the operators that move blocks of an image between its sides and its channels."""
    result = [*(node.operand(0).shape or ())]
    for axis in range(1, 4):
        size, factor = result[axis], block * block if axis == channel_axis else block
        if to_depth == (axis == channel_axis):
            result[axis] = product([size, factor])
        else:
            yield multiple(size, factor)
            result[axis] = size and size // factor
    give(node, result)


def gathered_shape(table: Value, places: Value, axis: int, batch_rank: int = 0) -> Shape | None:
    if not table.shape or places.shape is None:
        return None
    axis %= len(table.shape)
    return [*table.shape[:axis], *places.shape[batch_rank:], *table.shape[axis + 1 :]]


def top_values(node: Node) -> Iterator[Demand]:
    count = integer_of(node.operand(1)) or node.attributes.get("k")
    yield at_least(node.operand(0).size_of(node.attributes.get("axis", -1)), count)
