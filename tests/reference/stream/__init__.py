"""Stream version 1 in NumPy, written from docs/spec/{stream,operands}.md and not from the C++.

    spec = parse_recipe("bfloat16[1000000,1000000] normal(0,0.02) seed=42")
    elements(spec, [0, 1, 10**12 - 1])

It is meant to be read beside those pages, so it keeps their names and order of operations. Of bad
specs it refuses only those that they mention.
"""

from .dtypes import RefusedError
from .recipe import Spec, parse_recipe
from .tensor import elements, next_counter, whole

__all__ = ["RefusedError", "Spec", "elements", "next_counter", "parse_recipe", "whole"]
