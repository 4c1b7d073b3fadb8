"""Gives each tensor of a model its recipe, from its role, ties, quantisation and override."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from tensorwell import Distribution, Step, Tensor
from tensorwell.models._choices import Choice, match_overrides, parse_recipe, split_operands
from tensorwell.models._weights.architecture import Architecture, Weight
from tensorwell.models._weights.network import Network
from tensorwell.models._weights.quantized import QuantizedWeight, find_quantized
from tensorwell.models._weights.roles import Initializer, find_role

Overrides: TypeAlias = Mapping[str, str | Distribution | Tensor]

_PICKS_STREAM = re.compile(r"\s((name|stream|profile)=|engine=(?!ars))", re.IGNORECASE)
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def choose(model: Architecture, overrides: Overrides) -> list[Choice]:
    """A recipe for each tensor, in the model's order."""
    quantized = find_quantized(model)
    parts = {w.prefix + part for w, layout in quantized for part in layout.parts}
    plain = [weight for weight in model.weights.values() if weight.name not in parts]
    network = Network([*plain, *(weight.logical for weight in quantized)], model.config)
    given = overrides_by_owner(overrides, model)
    tied = {weight.tied_to for weight in plain}
    choices = {}
    for weight in plain:
        owner = network.weights[weight.tied_to or weight.name]
        reason, recipe = _choose_plain(owner, network, given.get(owner.name))
        if owner.name in tied:
            recipe = on_stream_of(owner.name, recipe)
        choices[weight.name] = Choice(
            weight.name, recipe, f"tied to {owner.name}" if weight.tied_to else reason
        )
    for quantized_weight in quantized:
        for choice in _choose_parts(quantized_weight, model, network, given):
            choices[choice.name] = choice
    return [choices[name] for name in model.weights]


def _choose_plain(weight: Weight, network: Network, override: str | None) -> tuple[str, str]:
    """The reason and the recipe."""
    if override is not None and not override.startswith("|"):
        return "override", _overridden(weight, override)
    role, initializer = find_role(weight, network)
    distribution = _distribution(weight, initializer)
    if override is not None:
        return f"{role}, with steps", _overridden(weight, f"{distribution} {override}")
    return role, f"{weight.declaration} {distribution}"


def _choose_parts(
    weight: QuantizedWeight, model: Architecture, network: Network, given: Mapping[str, str]
) -> Iterator[Choice]:
    """A distribution that is given for the codes describes the weight that they stand for."""
    logical, layout = weight
    data = model.weights[logical.prefix + layout.data]
    reason, stddev = find_role(logical, network)
    whole = given.get(data.name)
    if whole is not None and not _is_recipe(whole):
        reason, stddev = "override", _stddev_of(data, whole)
    if isinstance(stddev, str):
        raise ValueError(f"{data.name!r} is a quantised {reason}, which is not understood")
    for leaf, distribution in layout.distributions(stddev).items():
        part = model.weights[logical.prefix + leaf]
        name = part.name
        if name in given and (given[name] != whole or _is_recipe(given[name])):
            yield Choice(name, _overridden(part, given[name]), "override")
            continue
        recipe = f"{part.declaration} {distribution}"
        if leaf in layout.same_stream:
            recipe = _named(recipe, data.name)
        why = f"{reason}, in {layout.name}" if part is data else f"for its {data.leaf}"
        yield Choice(name, recipe, why)


def _distribution(weight: Weight, initializer: Initializer) -> str:
    if isinstance(initializer, str):
        return initializer
    if weight.dtype.startswith("float8"):  # With no scale, smaller values would round to zero.
        initializer = max(initializer, 2 * float(weight.limits.smallest_subnormal))
    return f"normal(0,{initializer:.3g})"


def overrides_by_owner(overrides: Overrides, model: Architecture) -> dict[str, str]:
    """Gives each override to the weight's owner, so that it applies to every tied name."""
    given: dict[str, str] = {}
    for name, override in match_overrides(overrides, list(model.weights)).items():
        text = _as_text(model.weights[name], override)
        owner = model.weights[name].tied_to or name
        if given.setdefault(owner, text) != text:
            raise ValueError(
                f"{owner!r} is tied under several names, whose overrides differ: "
                f"{given[owner]!r} and {text!r}"
            )
    return given


def _as_text(weight: Weight, override: object) -> str:
    if isinstance(override, Tensor):
        return override.recipe
    if isinstance(override, Distribution):
        try:
            recipe = Tensor(weight.shape, weight.dtype, override).recipe
        except ValueError as error:
            raise ValueError(f"the override of {weight.name!r}: {error}") from None
        text = recipe.partition(" ")[2].rpartition(" seed=")[0]
        return text[text.index("|") :] if isinstance(override, Step) else text
    if not isinstance(override, str) or not override.strip():
        raise ValueError(
            f"the override of {weight.name!r} is {override!r}; give text such as 'constant(0)'"
        )
    return override.strip()


def _is_recipe(override: str) -> bool:
    return re.match(r"[^\s({]+\s*\[", override) is not None


def _overridden(weight: Weight, override: str) -> str:
    recipe = override if _is_recipe(override) else f"{weight.declaration} {override}"
    shape = parse_recipe(recipe, f"the override of {weight.name!r}").shape
    if shape != weight.shape:
        raise ValueError(
            f"the override of {weight.name!r} has the shape {list(shape)}, but the model's is "
            f"{list(weight.shape)}; give only a distribution"
        )
    return recipe


def _stddev_of(data: Weight, override: str) -> float:
    recipe = parse_recipe(f"float64[] {override}", f"the override of {data.name!r}").recipe
    found = re.match(r"\S+ normal\(0,([^()\[]+)\) seed=0 engine=philox4x32", recipe)
    if found is None or not 1e-30 < float(found[1]) < 1e30:
        raise ValueError(
            f"{data.name!r} is quantised, so it cannot follow {override!r}; give "
            "'normal(0,STDDEV)', or a whole recipe for the stored codes"
        )
    return float(found[1])


def on_stream_of(name: str, recipe: str) -> str:
    """Makes a recipe draw from the stream of `name`, unless it picks a stream itself."""
    is_picked = _PICKS_STREAM.search(split_operands(recipe)[0])
    return recipe if is_picked else _named(recipe, name)


def with_stream_moved(recipe: str, old: str, new: str) -> str:
    """For a recipe that draws from a name which starts with `old`, starts that name with `new`."""
    if " name=" not in recipe:
        return recipe
    return recipe.replace(_named("", old).removesuffix('"'), _named("", new).removesuffix('"'))


def _named(recipe: str, name: str) -> str:
    return f"{recipe} name={_to_json(name)}"
