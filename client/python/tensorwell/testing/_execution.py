"""Calls a kernel once, and finds the faults that need no tolerance."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping

from tensorwell.testing._buffers import Buffer, Region
from tensorwell.testing._devices import NumpyDevice, as_arrays
from tensorwell.testing._expectation import Expectation
from tensorwell.testing._floats import Array, precision
from tensorwell.testing._inputs import Case
from tensorwell.testing._mismatch import Mismatch, describe_unlike, locate
from tensorwell.testing._words import plural

_LOG = logging.getLogger("tensorwell.testing")


@dataclasses.dataclass
class Run:
    """What a kernel did with one case."""

    case: Case
    buffers: dict[str, Buffer]
    results: dict[str, Array] = dataclasses.field(default_factory=dict)
    exception: Exception | None = None
    memory_faults: list[str] = dataclasses.field(default_factory=list)
    # In the number of results, their shapes or their dtypes.
    form_faults: list[str] = dataclasses.field(default_factory=list)
    mismatches: dict[str, Mismatch] = dataclasses.field(default_factory=dict)
    is_left_out: bool = False

    @property
    def only_raised(self) -> bool:
        return self.exception is not None and not self.memory_faults

    @property
    def is_near_miss(self) -> bool:
        near_misses = [mismatch.is_near_miss for mismatch in self.mismatches.values()]
        return bool(near_misses) and all(near_misses) and not self.memory_faults

    @property
    def failed(self) -> bool:
        is_wrong = self.exception is not None or self.form_faults or self.mismatches
        return bool(self.memory_faults or (is_wrong and not self.is_left_out))

    @property
    def passed(self) -> bool:
        return not self.failed and not self.is_left_out


def execute(
    kernel: Callable[..., object],
    device: NumpyDevice,
    case: Case,
    expectation: Expectation,
    refilled: tuple[str, Region] | None,
) -> Run:
    """`refilled` names a region of a buffer that gets another poison than the case's."""
    inputs = dict(zip(case.inputs, expectation.inputs, strict=True))
    run = Run(case, _place(case, inputs, refilled))
    snapshots = {name: run.buffers[name].snapshot() for name in inputs.keys() - case.outputs}
    names = [tensor._generator.dtype for tensor in case.buffers.values()]
    if _LOG.isEnabledFor(logging.DEBUG):  # A kernel that crashes leaves no other trace.
        _LOG.debug("layouts %s, plan %s", case.choices.layouts, case.plan.to_json())
    if not case.outputs:
        for result in expectation.own:
            device.spoil_free_memory(result.nbytes)
    try:
        returned = device.call(kernel, [*run.buffers.values()], names)
        if case.outputs:
            run.results = {name: run.buffers[name].array() for name in case.outputs}
        else:
            _take_returned(run, returned)
    except Exception as error:
        run.exception = error
    if run.exception is None and not run.form_faults:
        run.form_faults = [*_form_faults(run, expectation)]
    if refilled is None:
        run.memory_faults = _memory_faults(run, snapshots)
    return run


def _place(
    case: Case, inputs: Mapping[str, Array], refilled: tuple[str, Region] | None
) -> dict[str, Buffer]:
    placed = {}
    for position, (name, tensor) in enumerate(case.buffers.items()):
        buffer = placed[name] = Buffer(
            tensor.dtype,
            tensor.shape,
            case.choices.layouts[name],
            case.choices.poison,
            position=position,
            is_written=name in case.outputs,
        )
        if refilled and refilled[0] == name:
            buffer.refill(refilled[1])
        if name in inputs:
            buffer.write(inputs[name])
    return placed


def _take_returned(run: Run, returned: object) -> None:
    try:
        arrays = as_arrays(returned)
    except TypeError as error:
        run.form_faults.append(
            f"The kernel returns {error}, and not an array. If it writes into buffers, name them "
            "in `outputs`."
        )
        return
    names = ["result"] if len(arrays) == 1 else [f"result[{i}]" for i in range(len(arrays))]
    run.results = dict(zip(names, arrays, strict=True))


def _memory_faults(run: Run, snapshots: Mapping[str, Array]) -> list[str]:
    faults = []
    for name, buffer in run.buffers.items():
        for region, count in buffer.changed_outside().items():
            faults.append(f"The kernel writes outside {name}: {plural(count, 'element')} {region}.")
        if name in snapshots and (places := buffer.changed_inside(snapshots[name])).size:
            faults.append(
                f"The kernel changes its input {name}: {plural(places.size, 'element')}"
                f"{locate(places, buffer.shape)}. If it should, name that input in `outputs`."
            )
    return faults


def _form_faults(run: Run, expectation: Expectation) -> Iterator[str]:
    if len(run.results) != len(expectation.truth):
        yield (
            f"The kernel returns {plural(len(run.results), 'result')}, but the reference returns "
            f"{len(expectation.truth)}."
        )
        return
    coarsest = max(map(_epsilon, expectation.inputs))
    for (name, got), truth, own in zip(
        run.results.items(), expectation.truth, expectation.own, strict=False
    ):
        if fault := describe_unlike(name, got, truth):
            yield fault
        # Otherwise a kernel could widen its own tolerance.
        elif coarsest and not run.case.outputs and _epsilon(got) > max(coarsest, _epsilon(own)):
            yield (
                f"The dtype of {name} is {got.dtype}, which is coarser than every input and than "
                f"the reference's {own.dtype}. If that is meant, have the reference convert too."
            )


def _epsilon(array: Array) -> float:
    return own.epsilon if (own := precision(array.dtype)) else 0
