"""The `tw_random` fixture, and `--tw-seed`.

pytest imports this in every run, so it is a package of its own, and leaves tensorwell and NumPy
alone until a test asks for the fixture.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import tensorwell

_DRAWS = pytest.StashKey[list["tensorwell.Tensor"]]()

current_seed = 0  # `tensorwell.testing.check` reads it.


def seed(text: str) -> int:
    """argparse names this function in its message for a ValueError."""
    if not 0 <= (value := int(text, 16 if text.lower().startswith("0x") else 10)) < 2**64:
        raise ValueError(text)
    return value


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tensorwell").addoption(
        "--tw-seed",
        type=seed,
        default=0,
        metavar="N",
        help="the seed of every tw_random cursor and every check, from 0 to 2**64 - 1 (default: 0)",
    )


def pytest_configure(config: pytest.Config) -> None:
    patch = pytest.MonkeyPatch()
    patch.setattr(f"{__name__}.current_seed", config.getoption("tw_seed"))
    config.add_cleanup(patch.undo)


@pytest.fixture
def tw_random(request: pytest.FixtureRequest) -> tensorwell.Cursor:
    """A tensorwell.Cursor with a stream for this test. A failure prints each draw's recipe."""
    from pytest_tensorwell._recording import RecordingCursor

    cursor = RecordingCursor(request.config.getoption("tw_seed"), _stream_name(request.node))
    request.node.stash[_DRAWS] = cursor.draws
    return cursor


def _stream_name(test: pytest.Item) -> str:
    """The test's id without its folders, which depend on where pytest was started.

    An id can hold whole parameters, so it is cut to what a stream's name takes.
    """
    names = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    name = "::".join([test.path.name, *names, test.name]).encode("ascii", "backslashreplace")
    if len(name) <= 4096:
        return name.decode()
    import hashlib

    return hashlib.sha256(name).hexdigest()


# The older kind of wrapper, since this loads into whatever pytest is installed.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    draws = item.stash.get(_DRAWS, [])
    if report.failed and draws:
        title = f"tensorwell draws, with --tw-seed {draws[0].seed}"
        recipes = "\n".join(tensor.recipe for tensor in draws)
        # Part of the failure's own text, so that --show-capture=no and JUnit reports keep it.
        if add_section := getattr(report.longrepr, "addsection", None):
            add_section(title, recipes)
        else:
            report.sections.append((title, recipes))
    if report.when == "teardown":
        draws.clear()  # Their parameters may be large, and pytest keeps every item to the end.
