"""From a model to a plan of inputs that it accepts."""

from __future__ import annotations

import dataclasses
import mmap
import os
import shlex
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from numpy.typing import NDArray

from tensorwell import Plan, Tensor
from tensorwell._base.extras import importing_extra
from tensorwell.models._choices import Choice, match_overrides, parse_recipe, recipe_head, to_plan
from tensorwell.models._inputs.dim_search import conflicts_in, search
from tensorwell.models._inputs.dims import Dimensions
from tensorwell.models._inputs.domains import Domain
from tensorwell.models._inputs.forms import find_forms
from tensorwell.models._inputs.graph import Input, Sizes
from tensorwell.models._inputs.limits import ModelError, budgeted
from tensorwell.models._inputs.model import Model
from tensorwell.models._inputs.narrowing import infer_domains
from tensorwell.models._inputs.overrides import (
    AnyOverride,
    Override,
    constant_values,
    parse_override,
    references,
)
from tensorwell.models._inputs.recipes import Unsatisfiable, distribution_for, stored_domain
from tensorwell.models._inputs.roles import Candidate, Role, assign_roles, cache_flags

if TYPE_CHECKING:
    import onnx

    AnyModel: TypeAlias = str | os.PathLike[str] | bytes | onnx.ModelProto

_TFLITE_IDENTIFIER = slice(4, 8), b"TFL3"
_LFS_POINTER = b"version https://git-lfs"
_MAX_PROTOBUF_BYTES = 2**31


@dataclasses.dataclass(frozen=True)
class InputChoices:
    choices: list[Choice]
    default_dims: dict[str, int]
    misfit: str | None
    """Why the sizes may not suit the model, where no default could mend that."""
    string_terminator: bytes
    benchmark_flags: Sequence[str] | None


def inputs(
    model: AnyModel,
    dims: Mapping[str, SupportsIndex] | None = None,
    seed: int | str = 0,
    overrides: Mapping[str, AnyOverride] | None = None,
    *,
    signature: str | None = None,
) -> Plan:
    """A plan of valid inputs for an ONNX or TFLite model, inferred from how its graph uses them.

    Args:
        model: A file's path or bytes, or an `onnx.ModelProto`. External weights are not read.
        dims: Sizes for open dimensions, by name or glob. An axis with no name is "INPUT.AXIS".
        seed: From 0 to 2**64 - 1.
        overrides: By an input's name or a glob: a distribution, "| steps" to follow the inferred
            one, a dtype and shape alone, a whole recipe or `Tensor`, or the values themselves.
        signature: The TFLite signature to feed, by its own names. The default is the main graph,
            by its tensors' names.

    Raises:
        ValueError: For a file that is no such model or is too complex, an unknown name, or an
            input whose valid values cannot be inferred. The message names it.
        OSError: If the file cannot be read.
    """
    return to_plan(choose_inputs(model, dims or {}, overrides or {}, signature).choices, seed)


@budgeted()
def choose_inputs(
    source: AnyModel,
    dims: Mapping[str, SupportsIndex],
    overrides: Mapping[str, AnyOverride],
    signature: str | None,
) -> InputChoices:
    with _naming_errors(source):
        model = _open(source, signature)
        if not model.inputs:
            raise ModelError("has no inputs")
        for one in model.inputs:
            _check_dtype(one)
    declared = {one.name: one for one in model.inputs}
    matched = match_overrides(overrides, [*declared])
    given = {name: parse_override(declared[name], override) for name, override in matched.items()}
    fixed_shapes = {name: o.shape for name, o in given.items() if o.shape is not None}
    dimensions = Dimensions(model.inputs, dims, fixed_shapes)
    sizes = dimensions.sizes({})
    recipes, constants = _overridden(declared, given, sizes)
    with _naming_errors(source):
        graph = model.trace()
        conflicts = [*conflicts_in(graph.evaluate(sizes, constants))]
        flags = cache_flags([i for i in model.inputs if i.name not in recipes], sizes.shapes)
        is_searched = dimensions.has_free and bool(conflicts or flags)
        moved = search(graph, dimensions, constants | flags) if is_searched else {}
    if is_searched:
        sizes = dimensions.sizes(moved)
        recipes, constants = _overridden(declared, given, sizes)
        with _naming_errors(source), budgeted():
            conflicts = [*conflicts_in(graph.evaluate(sizes, constants))]
    with _naming_errors(source):
        infer_domains(graph)
        domains = {n: stored_domain(graph.inputs[n]) for n in declared if n not in recipes}
        forms = find_forms(graph, model.form_rules, domains, given)
        candidates = [Candidate(declared[n], sizes.shapes[n], d) for n, d in domains.items()]
        roles = assign_roles(candidates, forms)

    choices = []
    for name in model.order:
        if name in recipes:
            choices.append(Choice(name, recipes[name], "overridden"))
            continue
        choice = _inferred(declared[name], sizes.shapes[name], domains[name], roles.get(name))
        if name in given and given[name].text:
            recipe = f"{choice.recipe} {given[name].text}"
            choice = Choice(name, recipe, f"{choice.reason}; with added steps")
        if not references(choice.recipe):  # Otherwise the plan checks it.
            parse_recipe(choice.recipe, f"input {name!r}")
        choices.append(choice)
    misfits = (str(c) for c in conflicts if dimensions.has_open and not c.demand.is_wish)
    return InputChoices(
        choices,
        dimensions.defaults(moved),
        next(misfits, None),
        model.string_terminator,
        model.benchmark_flags,
    )


def _overridden(
    declared: Mapping[str, Input], given: Mapping[str, Override], sizes: Sizes
) -> tuple[dict[str, str], dict[str, NDArray[Any]]]:
    """The recipes that replace inferred ones, and the values of those that are constant."""
    recipes = {
        name: _recipe(recipe_head(declared[name].dtype, sizes.shapes[name]), override)
        for name, override in given.items()
        if not override.is_inferred
    }
    values = {name: constant_values(name, recipe) for name, recipe in recipes.items()}
    return recipes, {name: array for name, array in values.items() if array is not None}


def _recipe(head: str, override: Override) -> str:
    return f"{head} {override.text}".strip() if override.shape is None else override.text


def _inferred(declared: Input, shape: tuple[int, ...], domain: Domain, role: Role | None) -> Choice:
    head = recipe_head(declared.dtype, shape)
    if role is not None and role.distribution is not None:
        distribution = role.distribution
    elif 0 in shape:
        return Choice(declared.name, head, "has no elements")
    else:
        try:
            distribution, reason = distribution_for(declared.dtype, domain)
        except Unsatisfiable as error:
            example = "constant([...])" if domain.decides_shape else "uniform(LOW,HIGH)"
            raise ValueError(
                f"input {declared.name!r}, of {head}, {error}; give its values with "
                f"--override {shlex.quote(f'{declared.name}={example}')}, or in Python "
                f"overrides={{{declared.name!r}: {example!r}}}"
            ) from None
    if role is None:
        return Choice(declared.name, f"{head} {distribution}".strip(), reason)
    recipe = f"{head} {distribution}".strip() + role.steps
    return Choice(declared.name, recipe, "; ".join(dict.fromkeys([*domain.reasons, role.reason])))


def _check_dtype(declared: Input) -> None:
    try:
        Tensor((), declared.dtype)
    except ValueError:
        raise ModelError(
            f"has the input {declared.name!r}, whose dtype {declared.dtype} tensorwell lacks"
        ) from None


@contextmanager
def _naming_errors(source: AnyModel) -> Iterator[None]:
    """Starts the message of a reader's error with the model's name."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
    try:
        yield
    except ModelError as error:
        raise ValueError(f"{name} {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        # Neither library checks that a file is consistent, such as that an axis is within a rank.
        raise ValueError(f"{name} is damaged, or its graph is not valid: {error!r}") from error


def _open(source: AnyModel, signature: str | None) -> Model:
    data: Any = source
    if isinstance(source, str | os.PathLike):
        data = _contents(os.path.expanduser(source))
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif type(source).__name__ != "ModelProto":
        kind = type(source).__name__
        raise ModelError(f"is of type {kind}; give a path, bytes or an onnx.ModelProto")
    if isinstance(data, bytes | mmap.mmap):
        place, identifier = _TFLITE_IDENTIFIER
        if data[place] == identifier:
            with importing_extra("models"):
                from tensorwell.models._inputs.tflite.model import TfliteModel
            return TfliteModel(data, signature)
        if len(data) == 0:
            raise ModelError("is empty")
        if data[: len(_LFS_POINTER)] == _LFS_POINTER:
            raise ModelError("is a Git LFS pointer, not the model; run `git lfs pull`")
        if len(data) >= _MAX_PROTOBUF_BYTES:
            raise ModelError("is not a TFLite model, and is too large for an ONNX one")
        data = memoryview(data)
    with importing_extra("models"):
        from tensorwell.models._inputs.onnx.model import OnnxModel
    model = OnnxModel(data)
    if signature is not None:
        raise ModelError(f"has no signature {signature!r}: only TFLite models have signatures")
    return model


def _contents(path: str) -> bytes | mmap.mmap:
    """Maps the file if it can, so that a TFLite model's weights are never read."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size > 0:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return file.read(_MAX_PROTOBUF_BYTES)
