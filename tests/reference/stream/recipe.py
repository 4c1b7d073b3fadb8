"""A spec, and a reader for well-formed recipes, so that one line of text can drive both sides."""

import ast
import json
import math
import re
from dataclasses import dataclass

from .dtypes import DType
from .engines import stream_for_name

_RECIPE = re.compile(r"(\w+)\[([\d, ]*)\](?: +(\w+)(?![\w=])(?:\((.*?)\))?)?(.*)")
_FIELD = re.compile(r'(\w+)=("(?:\\.|[^"\\])*"|\S+)')
_WORDS = {r"\binf\b": "1e999", r"\btrue\b": "True", r"\bfalse\b": "False", r"-0(?![\w.])": "-0.0"}


@dataclass(frozen=True)
class Spec:
    dtype: DType
    shape: tuple[int, ...]
    distribution: str
    arguments: tuple
    keywords: dict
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


def parse_arguments(text):
    """The positional and named arguments in the text between a distribution's parentheses."""
    for word, literal in _WORDS.items():
        text = re.sub(word, literal, text)
    call = ast.parse(f"f({text})", mode="eval").body
    named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return tuple(map(ast.literal_eval, call.args)), named


def parse_recipe(recipe):
    dtype, sizes, distribution, arguments, rest = _RECIPE.fullmatch(recipe).groups()
    dtype = DType(dtype)
    arguments, keywords = parse_arguments(arguments or "")
    if distribution is None:
        distribution, arguments = dtype.default_distribution

    fields = {}
    for key, text in _FIELD.findall(rest):
        if key == "name":
            fields["stream"] = stream_for_name(json.loads(text) if text[0] == '"' else text)
        else:
            fields[key] = text if key == "engine" else int(text, 0)
    assert fields.pop("version", 1) == 1
    shape = tuple(map(int, re.findall(r"\d+", sizes)))
    return Spec(dtype, shape, distribution, arguments, keywords, **fields)
