"""Says where the package keeps the C interface."""

from pathlib import Path

from tensorwell import _core

_PACKAGE = Path(_core.__file__).parent


def get_include() -> str:
    """The folder that holds `tensorwell.h`, and the service's `tensorwell/v1/*.proto`."""
    return str(_PACKAGE / "include")


def get_library() -> str:
    """The path of `libtensorwell.so`. The folder `pkgconfig` beside it has `tensorwell.pc`."""
    return str(_PACKAGE / "lib" / "libtensorwell.so")
