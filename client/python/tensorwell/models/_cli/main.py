"""The `tensorwell-model` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from tensorwell.models._cli import inputs_command, weights_command


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 for success, 1 for a failure, and 2 for a bad flag or model."""
    parser = argparse.ArgumentParser(
        prog="tensorwell-model", description="Valid inputs and loadable weights for a model."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    inputs_command.declare(commands)
    weights_command.declare(commands)
    parsed = parser.parse_args(arguments)
    try:
        parsed.run(parsed)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except MemoryError as error:
        print(f"tensorwell-model: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except (ValueError, OSError, ImportError) as error:
        print(f"tensorwell-model: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    return 0
