"""Turns the arguments of `check` into the plan of any one case."""

from __future__ import annotations

import dataclasses
import itertools
import os
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from tensorwell import _core
from tensorwell._plan import Plan
from tensorwell._tensor import Tensor
from tensorwell.testing import _regimes
from tensorwell.testing._buffers import Poison
from tensorwell.testing._floats import Precision, precision
from tensorwell.testing._regimes import Regime
from tensorwell.testing._sizes import Size, parse_sizes


@dataclasses.dataclass(frozen=True)
class Choices:
    """What tells one case from another."""

    places: Mapping[str, int]  # For each dim, an index into its sizes.
    seed: int
    regimes: Mapping[str, Regime] = dataclasses.field(default_factory=dict)
    layouts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    poison: Poison = "nan"


@dataclasses.dataclass(frozen=True)
class Case:
    choices: Choices
    plan: Plan
    outputs: Mapping[str, Tensor]  # Only their dtypes and shapes count.

    @property
    def inputs(self) -> dict[str, Tensor]:
        """Those that the functions get."""
        return {name: tensor for name, tensor in self.plan.items() if not name.startswith("_")}

    @property
    def buffers(self) -> dict[str, Tensor]:
        """The kernel's arguments."""
        return self.inputs | {name: t for name, t in self.outputs.items() if name not in self.plan}

    @property
    def element_count(self) -> int:
        return sum(tensor.size for tensor in self.buffers.values())

    @property
    def identity(self) -> Hashable:
        layouts = frozenset(self.choices.layouts.items())
        return self.plan, tuple(self.plan.dims.values()), layouts, self.choices.poison

    def in_layouts(self, layouts: Mapping[str, str]) -> Case:
        """With these in place of some of its own."""
        choices = dataclasses.replace(self.choices, layouts={**self.choices.layouts, **layouts})
        return dataclasses.replace(self, choices=choices)


class CaseMaker:
    """Makes cases from the `inputs`, `dims` and `outputs` of a check.

    Attributes:
        sizes: What each dim may be.
        seed: That of the plan, if one was given.
    """

    def __init__(self, inputs: Any, dims: Any, outputs: Any) -> None:
        if dims is not None and not isinstance(dims, Mapping):
            raise ValueError(f'dims is {dims!r}; give a mapping, as in {{"N": range(1, 100)}}')
        self._inputs = _parse_inputs(inputs)
        self.outputs = _parse_outputs(outputs, self._inputs)
        self.sizes = {name: parse_sizes(name, given) for name, given in (dims or {}).items()}
        self.seed = self._inputs.seed if isinstance(self._inputs, Plan) else 0

    def make(self, choices: Choices) -> Case:
        """Raises ValueError if the plan refuses these choices."""
        tensors, dims = self._define(choices)
        plan = Plan._without_warnings(tensors, choices.seed, dims)
        tensors = plan._definition()[0]
        for name, own in _open_floats(plan).items():
            text = _regimes.distribution(choices.regimes.get(name, _regimes.ORDINARY), own)
            tensors[name] = _core.with_distribution(str(tensors[name]), text).rstrip()
        # No tensor has the plan's own seed, so none follows when that is replaced.
        seeds = {tensor.seed for tensor in plan.values()}
        unused = next(seed for seed in itertools.count() if seed not in seeds)
        return Case(
            choices, Plan._without_warnings(tensors, unused, dims), self._outputs(plan, dims)
        )

    def inspect(self, choices: Choices) -> list[str]:
        """Warns of likely mistakes, and names the inputs that take a regime.

        The plan must accept the choices.
        """
        tensors, dims = self._define(choices)
        plan = Plan._without_warnings(tensors, choices.seed, dims)
        if isinstance(self._inputs, Plan):
            self._refuse_unused_dims(self._inputs, plan, dims)
        else:
            for warning in plan._plan.warnings():
                warnings.warn(warning, stacklevel=4)
        return list(_open_floats(plan))

    def _define(self, choices: Choices) -> tuple[dict[str, str | Tensor], dict[str, Size]]:
        sizes = {name: self.sizes[name][place] for name, place in choices.places.items()}
        if not isinstance(self._inputs, Plan):
            return dict(self._inputs), sizes
        tensors, dims = self._inputs._replaced(choices.seed, None)._definition()
        return tensors, {**dims, **sizes}

    def _outputs(self, plan: Plan, dims: Mapping[str, Size]) -> dict[str, Tensor]:
        written = {name: text for name, text in self.outputs.items() if text is not None}
        declared = Plan._without_warnings(written, 0, dims) if written else None
        outputs = {}
        for name, text in self.outputs.items():
            if declared is None or text is None:
                outputs[name] = plan[name]
                continue
            if name not in declared._plan.names_without_distribution():
                raise ValueError(
                    f"output {name!r} is {text!r}; give only DTYPE[SHAPE]. To give it values to "
                    "start from, make it an input as well"
                )
            output = outputs[name] = declared[name]
            if name in plan and (output.dtype, output.shape) != (
                plan[name].dtype,
                plan[name].shape,
            ):
                raise ValueError(
                    f"output {name!r} is {output.dtype}{list(output.shape)}, but the input that it "
                    f"updates is {plan[name].dtype}{list(plan[name].shape)}"
                )
        return outputs

    def _refuse_unused_dims(self, given: Plan, plan: Plan, dims: Mapping[str, Size]) -> None:
        """A misspelt name would leave the plan's own dim fixed, in silence."""
        for name in self.sizes:
            if name in given.dims:
                continue
            others = {other: size for other, size in dims.items() if other != name}
            try:
                self._outputs(Plan._without_warnings(plan._definition()[0], 0, others), others)
            except ValueError:
                continue
            raise ValueError(
                f"dim {name!r} is unknown; the plan's dims are {', '.join(given.dims) or 'none'}"
            )


def other_draws(plan: Plan) -> Iterator[Plan]:
    """The plan again and again, with new values wherever it has the seed of its first float."""
    seed = min(plan.values(), key=lambda tensor: not precision(tensor.dtype)).seed
    tensors, dims = plan._definition()
    following = Plan._without_warnings(tensors, seed, dims)
    for other in itertools.count(1):
        yield following._replaced((seed + other) % 2**31, None)


def _open_floats(plan: Plan) -> dict[str, Precision]:
    names = plan._plan.names_without_distribution()
    floats = {name: precision(plan[name].dtype) for name in names}
    return {name: own for name, own in floats.items() if own and own.is_signed}


def _parse_inputs(inputs: Any) -> Plan | Mapping[str, str | Tensor]:
    is_whole_plan = isinstance(inputs, Mapping) and isinstance(inputs.get("tensors"), Mapping)
    if is_whole_plan or isinstance(inputs, str | os.PathLike):
        inputs = Plan.load(inputs)
    if not isinstance(inputs, Mapping):
        raise ValueError(
            f"inputs is of type {type(inputs).__name__}; give a plan, or a mapping of names to "
            'recipes, as in {"x": "float32[M,N]"}'
        )
    if all(str(name).startswith("_") for name in inputs):
        raise ValueError("inputs has no tensor to pass; give one whose name does not start with _")
    return inputs


def _parse_outputs(outputs: Any, inputs: Mapping[str, object]) -> dict[str, str | None]:
    """None stands for the dtype and shape of the input with that name."""
    if outputs is None:
        return {}
    if isinstance(outputs, str | Sequence):
        outputs = dict.fromkeys([outputs] if isinstance(outputs, str) else outputs)
    if not isinstance(outputs, Mapping) or not outputs:
        raise ValueError(f'outputs is {outputs!r}; give None, or such as {{"y": "float32[M,N]"}}')
    for name, text in outputs.items():
        if name in inputs and name.startswith("_"):
            raise ValueError(f"output {name!r} is an operand, which the kernel does not get")
        if not isinstance(text, str) and not (text is None and name in inputs):
            raise ValueError(
                f'output {name!r} is not an input, so give its DTYPE[SHAPE], as in {{"y": '
                '"float32[M,N]"}'
                if text is None
                else f"output {name!r} is {text!r}; give DTYPE[SHAPE] as text"
            )
    return dict(outputs)
