"""A spec, and a reader for well-formed recipes, so that one line of text can drive both sides."""

import ast
import json
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from .dtypes import DType
from .engines import stream_for_name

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

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def counter(self):
        return self.stream << 64 | self.offset


def _value(node):
    match node:
        case ast.Name(word):
            return _WORDS.get(word, word)
        case ast.List(items):
            return [_value(item) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -(_value(operand) or 0.0)  # Python's integers have no -0.
    return ast.literal_eval(node)


def parse_arguments(text):
    """The positional and named arguments in the text between a call's parentheses."""
    call = ast.parse(f"f({text})", mode="eval").body
    named = {keyword.arg: _value(keyword.value) for keyword in call.keywords}
    return tuple(map(_value, call.args)), named


def parse_recipe(recipe):
    parts = _RECIPE.fullmatch(recipe)
    dtype, sizes, distribution, arguments = parts.groups()[:4]
    shape = tuple(map(int, re.findall(r"\d+", sizes)))
    calls = re.findall(_CALL, parts["steps"])
    steps = tuple(Step(name, *parse_arguments(text)) for name, text in calls)

    fields = {}
    for key, text in _FIELD.findall(parts["fields"]):
        if key == "name":
            fields["stream"] = stream_for_name(json.loads(text) if text[0] == '"' else text)
        else:
            fields[key] = text if key == "engine" else int(text, 0)
    assert fields.pop("version", 1) == 1
    arguments, keywords = parse_arguments(arguments or "")
    return Spec(DType(dtype), shape, distribution, arguments, keywords, steps, **fields)
