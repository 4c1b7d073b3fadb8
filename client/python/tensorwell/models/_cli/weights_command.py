"""`tensorwell-model weights`."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from tensorwell.models._choices import Choice, format_table
from tensorwell.models._cli.flags import FILE_SUFFIXES, declare_seed_and_override
from tensorwell.models._weights.api import to_checkpoint, weights, write_weights
from tensorwell.models._weights.model_files import OTHER_WEIGHTS
from tensorwell.models._weights.sources import open_model

_LAYER_NUMBER = re.compile(r"(?<=\.)[0-9]+(?=\.)")
_LONG_LIST = re.compile(r"\((\[+[^,]+,[^,]+,)[^)]{40,}\)")


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "weights",
        help="random weights that a model loads",
        description="Random weights that a model loads. None of its own weights are read.",
    )
    parser.add_argument(
        "source",
        help="a name on the Hugging Face hub, a folder, a safetensors file or index, or a "
        "config.json",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="a folder or fsspec URL, for a checkpoint with its configuration and tokenizer; or a "
        ".json plan, or one .safetensors or .npz file. Without it, a table of the roles is printed",
    )
    declare_seed_and_override(parser, "a distribution, '| steps' or a whole recipe")
    parser.add_argument("--revision", help="a branch, tag or commit on the hub")
    parser.add_argument("--worker", metavar="I/N", help="write only this share of a folder")
    parser.add_argument(
        "--in-place", action="store_true", help="for a folder on a mount that cannot rename"
    )
    parser.set_defaults(run=_run)


def _run(flags: argparse.Namespace) -> None:
    overrides = dict(flags.override)
    if flags.output is not None and _is_folder(flags.output):
        report = write_weights(
            flags.source,
            flags.output,
            flags.seed,
            overrides,
            revision=flags.revision,
            worker=flags.worker or "0/1",
            in_place=flags.in_place,
        )
        print(
            f"{flags.output}: wrote {report.written_count} of {report.shard_count} weight files, "
            f"{report.written_bytes:,} bytes",
            file=sys.stderr,
        )
    elif flags.worker or flags.in_place:
        raise ValueError("--worker and --in-place need --output FOLDER")
    elif flags.output is not None:
        output = os.path.expanduser(flags.output)
        _check_not_source(output, flags.source)
        weights(flags.source, flags.seed, overrides, revision=flags.revision).save(output)
    else:
        choices = open_model(flags.source, flags.revision).choices(overrides)
        plan = to_checkpoint(choices, flags.seed, warn=bool(overrides))
        print(format_table(_condensed(choices)))
        print(f"{len(plan):,} tensors, {sum(t.nbytes for t in plan.values()):,} bytes")


def _is_folder(output: str) -> bool:
    """Any other suffix is part of a folder's name, as in Qwen2.5-0.5B."""
    if output in ("", "-") or output.endswith(OTHER_WEIGHTS):
        raise ValueError(
            f"--output is {output!r}; give a folder, or a file ending {', '.join(FILE_SUFFIXES)}"
        )
    return not output.endswith(FILE_SUFFIXES)


def _check_not_source(output: str, source: str) -> None:
    """Random weights must not replace or hide the real ones, or their configuration."""
    origin, path = Path(source).expanduser(), Path(output)
    if not origin.exists():
        return
    folder = origin if origin.is_dir() else origin.parent
    is_own = path.parent.resolve() == folder.resolve() and (
        (origin.is_dir() and path.exists()) or open_model(origin, None).is_own_file(path.name)
    )
    if is_own or path.resolve() == origin.resolve():
        raise ValueError(f"{output} is one of the model's own files; give another path")


def _condensed(choices: Iterable[Choice]) -> list[Choice]:
    """One row for the layers that are alike, with a star for the numbers that differ."""
    alike: dict[tuple[str, ...], list[Choice]] = {}
    for choice in choices:
        head, named, stream = choice.recipe.partition(" name=")
        recipe = head + named + _LAYER_NUMBER.sub("*", stream)
        key = (_LAYER_NUMBER.sub("*", choice.name), recipe, choice.reason)
        alike.setdefault(key, []).append(choice)
    rows = []
    for (name, recipe, reason), group in alike.items():
        if len(group) == 1:
            name, recipe = group[0].name, group[0].recipe
        count = f" ({len(group)})" if len(group) > 1 else ""
        rows.append(Choice(name, _LONG_LIST.sub(r"(\1...])", recipe), reason + count))
    return rows
