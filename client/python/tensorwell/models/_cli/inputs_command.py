"""`tensorwell-model inputs`."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from pathlib import Path

from tensorwell import Plan
from tensorwell.models._choices import format_table, listed, printable, to_plan
from tensorwell.models._cli import input_files
from tensorwell.models._cli.flags import FILE_SUFFIXES, declare_seed_and_override
from tensorwell.models._inputs.api import InputChoices, choose_inputs


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "inputs",
        help="valid inputs for an ONNX or TFLite model",
        description="Valid inputs for an ONNX or TFLite model, inferred from how it uses them.",
    )
    parser.add_argument("model", help="an .onnx or .tflite file")
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="a .json plan, an .npz or .safetensors file, or a folder. Without it, a table of the "
        "inputs, their recipes and the reasons is printed",
    )
    parser.add_argument(
        "--format",
        choices=("raw", "onnx"),
        help="of a folder: a raw file named after each input (the default), or "
        "test_data_set_0/input_N.pb",
    )
    parser.add_argument(
        "--dim",
        action="extend",
        default=[],
        type=_dims,
        metavar="NAME=SIZE",
        help="the size of an open dimension, by its name or a glob; may be repeated",
    )
    declare_seed_and_override(parser, "a distribution, '| steps', a whole recipe or the values")
    parser.add_argument(
        "--count",
        type=_count,
        metavar="N",
        help="write N numbered sets; set I has the seed plus I",
    )
    parser.add_argument("--signature", help="the TFLite signature to feed, by its own names")
    parser.set_defaults(run=_run)


def _dims(text: str) -> list[tuple[str, int]]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name.strip() and size.strip().isdecimal() for name, _, size in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZE, with a whole number")
    return [(name.strip(), int(size)) for name, _, size in pairs]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, from 1")
    return int(text)


def _run(flags: argparse.Namespace) -> None:
    if flags.output is None and (flags.count or flags.format):
        raise ValueError("--count and --format need --output")
    layout = None if flags.output is None else _layout(flags.output, flags.format)
    chosen = choose_inputs(flags.model, dict(flags.dim), dict(flags.override), flags.signature)
    plan = to_plan(chosen.choices, flags.seed)
    if layout is None:
        print(format_table(chosen.choices))
    if chosen.default_dims:
        sizes = ", ".join(f"{printable(n)}={size}" for n, size in chosen.default_dims.items())
        note = f"Default sizes: {sizes}. Set them with --dim NAME=SIZE."
        print(note, file=sys.stdout if layout is None else sys.stderr)
    if chosen.misfit is not None:
        warning = f"The model may not run with these sizes: {printable(chosen.misfit)}."
        print(warning, file=sys.stderr)
    if layout is None:
        return
    output = Path(flags.output).expanduser()
    numbers = range(flags.count) if flags.count else [None]
    paths = [_path_of_set(layout, output, number) for number in numbers]
    if flags.count or layout == "onnx":
        _check_no_other_sets(plan, layout, output, paths)
    for number, path in enumerate(paths):
        _write(to_plan(chosen.choices, (plan.seed + number) % 2**64), chosen, layout, path)
    if layout == "raw":
        _explain_raw(plan, chosen, flags.model, paths[0])


def _explain_raw(plan: Plan, chosen: InputChoices, model: str, folder: Path) -> None:
    for name in plan:
        if (file := input_files.file_name(name)) != name:
            print(f"{printable(name)} is in the file {file}", file=sys.stderr)
    if chosen.benchmark_flags is not None:
        inputs = input_files.benchmark_model_inputs(plan, folder)
        flags = [f"--graph={model}", *chosen.benchmark_flags, *inputs]
        print(f"To run it: benchmark_model {printable(shlex.join(flags))}", file=sys.stderr)


def _layout(output: str, folder_format: str | None) -> str:
    """A file's suffix, or a folder's format."""
    if output in ("", "-") or "://" in output:
        raise ValueError(f"--output is {output!r}; give the path of a local file or folder")
    is_folder = output.endswith(os.sep) or os.path.isdir(os.path.expanduser(output))
    suffix = "" if is_folder else Path(output).suffix.lower()
    if suffix in FILE_SUFFIXES:
        if folder_format is not None:
            raise ValueError(f"--format is for a folder, but {output} is a {suffix} file")
        return suffix
    if suffix and folder_format is None:
        raise ValueError(
            f"{output} has no suffix among {', '.join(FILE_SUFFIXES)}; for a folder, end it "
            f"with {os.sep} or give --format"
        )
    return folder_format or "raw"


def _path_of_set(layout: str, output: Path, number: int | None) -> Path:
    """The file or the folder of one set."""
    if layout == "onnx":
        return output / f"test_data_set_{number or 0}"
    if number is None:
        return output
    return output / str(number) if layout == "raw" else output.with_stem(f"{output.stem}_{number}")


def _check_no_other_sets(plan: Plan, layout: str, output: Path, paths: list[Path]) -> None:
    """Tools read all the numbered sets, so a file of another run would pass for one of this run."""
    found = set()
    for path in paths[0].parent.glob("*"):
        number = re.search(r"\d+$", path.stem)
        if number and path == _path_of_set(layout, output, int(number[0])):
            found |= {path} if layout in FILE_SUFFIXES else set(path.glob("[!.]*"))
    paths_in = input_files.onnx_paths if layout == "onnx" else input_files.raw_paths
    for path in paths:
        found -= {path} if layout in FILE_SUFFIXES else set(paths_in(plan, path))
    if found:
        raise ValueError(
            f"{listed(sorted(map(str, found)))} would be read with these inputs; remove what an "
            "earlier run left, or give another --output"
        )


def _write(plan: Plan, chosen: InputChoices, layout: str, path: Path) -> None:
    if layout == "onnx":
        input_files.write_test_data_set(plan, path)
        return
    if layout == "raw":
        input_files.write_raw(plan, path, chosen.string_terminator)
        return
    try:
        plan.save(path)
    except ValueError as error:
        raise ValueError(
            f"{error}. An .npz file holds what .npy does, and a .json plan or a folder any dtype"
        ) from None
