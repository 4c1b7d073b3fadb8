"""What the `inputs` and `weights` commands both take."""

import argparse

FILE_SUFFIXES = (".json", ".safetensors", ".npz")


def declare_seed_and_override(parser: argparse.ArgumentParser, override_kinds: str) -> None:
    parser.add_argument("--seed", default="0", help="from 0 to 2^64 - 1 (default: 0)")
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        type=_override,
        metavar="NAME=DIST",
        help=f"{override_kinds}, for a name or a glob; may be repeated",
    )


def _override(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=DIST")
    return name, value
