"""A spec, and a reader for well-formed recipes, so that one line of text can drive both sides."""

import ast
import json
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .dtypes import DType
from .engines import stream_for_name
from .operand import Operand

_CALL = r"(\w+)(?![\w=])(?:\((.*?)\))?"
_RECIPE = re.compile(
    rf"(\w+)\[([\d, ]*)\](?: +{_CALL})?(?P<steps>(?: *\| *{_CALL})*)(?P<fields>.*)"
)
_FIELD = re.compile(r'(\w+)=("(?:\\.|[^"\\])*"|\S+)')
_WORDS = {"inf": math.inf, "nan": math.nan, "true": True, "false": False}


class Step(NamedTuple):
    name: str
    arguments: tuple
    keywords: dict


@dataclass(frozen=True)
class Spec:
    dtype: DType
    shape: tuple[int, ...]
    distribution: str | None  # None stands for the default.
    arguments: tuple
    keywords: dict
    steps: tuple[Step, ...] = ()
    seed: int = 0
    stream: int = 0
    offset: int = 0
    engine: str = "philox4x32"
    profile: str | None = None

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def counter(self):
        return self.stream << 64 | self.offset


def _value(node, words):
    match node:
        case ast.Name(word):
            return words.get(word, word)
        case ast.List(items):
            return [_value(item, words) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -(_value(operand, words) or 0.0)  # Python's integers have no -0.
    return ast.literal_eval(node)


def _arguments(text, words):
    """The positional and named arguments in the text between a call's parentheses."""
    call = ast.parse(f"f({text})", mode="eval").body
    named = {keyword.arg: _value(keyword.value, words) for keyword in call.keywords}
    return tuple(_value(node, words) for node in call.args), named


def _closing(text, start, brackets):
    """The end of the brackets that open at `start`."""
    depth = 0
    for end, character in enumerate(text[start:], start + 1):
        depth += (character == brackets[0]) - (character == brackets[1])
        if depth == 0:
            return end
    raise SyntaxError(text)


def _without_operands(recipe):
    """The recipe with a word in place of each operand, and the operands of those words."""
    operands = {}
    while (start := recipe.find("{")) >= 0:
        end = _closing(recipe, start, "{}")
        spec, fields = _parse(recipe[start + 1 : end - 1])
        index = ()
        if recipe.startswith("[", end):
            opening, end = end, _closing(recipe, end, "[]")
            index = eval(f"s{recipe[opening:end]}", {"s": np.s_})
        word = f"_{len(operands)}"
        operands[word] = Operand(spec, index, fields)
        is_alone = recipe[:start].rstrip().endswith("]")
        recipe = recipe[:start] + (f"cast({word})" if is_alone else word) + recipe[end:]
    return recipe, operands


def _parse(recipe):
    """The spec, and the names of the fields that the recipe sets."""
    recipe, operands = _without_operands(recipe)
    words = _WORDS | operands
    parts = _RECIPE.fullmatch(recipe)
    dtype, sizes, distribution, arguments = parts.groups()[:4]
    shape = tuple(map(int, re.findall(r"\d+", sizes)))
    calls = re.findall(_CALL, parts["steps"])
    steps = tuple(Step(name, *_arguments(text, words)) for name, text in calls)

    fields = {}
    for key, text in _FIELD.findall(parts["fields"]):
        if key == "name":
            fields["stream"] = stream_for_name(json.loads(text) if text[0] == '"' else text)
        else:
            fields[key] = text if key in ("engine", "profile") else int(text, 0)
    assert fields.pop("version", 1) == 1
    arguments, keywords = _arguments(arguments or "", words)
    spec = Spec(DType(dtype), shape, distribution, arguments, keywords, steps, **fields)
    return spec, frozenset(fields)


def parse_recipe(recipe):
    return _parse(recipe)[0]
