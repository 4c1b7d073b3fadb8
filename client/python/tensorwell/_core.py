"""Explains a missing extension module. Python prefers the extension, so this runs only without it.

It also lets import-linter, which sees only Python files, treat `_core` as a module of its own.
"""

import sys

raise ImportError(
    f"{__file__.removesuffix('.py')} is not built for Python {sys.version_info.major}."
    f"{sys.version_info.minor}; install tensorwell with pip, or import it from BUILD/python"
)
