"""Collects the licences of conda-forge's packages: notices.py FOLDER PACKAGE..."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PREFIX = Path(os.environ["CONDA_PREFIX"])


def installed_packages() -> list[dict[str, Any]]:
    return [json.loads(path.read_bytes()) for path in sorted(PREFIX.glob("conda-meta/*.json"))]


def write_notices(folder: Path, names: Iterable[str]) -> None:
    """Writes a list of the packages and their versions, and a folder of licences for each."""
    packages = {package["name"]: package for package in installed_packages()}
    folder.mkdir(parents=True)
    lines = ["These packages of conda-forge are included. Their sources are linked from there.\n\n"]
    for name in sorted(set(names)):
        package = packages[name]
        lines.append(f"{name} {package['version']}: {package['license']}\n")
        download = Path(package["extracted_package_dir"])
        if not download.is_dir():
            sys.exit(f"{name}'s licence went with the package cache; delete {PREFIX} and try again")
        for texts in download.glob("*/licenses"):  # In info/, or for GCC in share/.
            shutil.copytree(texts, folder / name, dirs_exist_ok=True)
    (folder / "PACKAGES.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    write_notices(Path(sys.argv[1]), sys.argv[2:])
