"""Copies programs, and the libraries that they load from the active conda environment.

    bundle.py FOLDER PROGRAM...

The programs go in FOLDER/bin, and then need nothing from the system but glibc.
"""

import re
import subprocess
import sys
from pathlib import Path

import lief
from notices import PREFIX, installed_packages, write_notices

# Not lib/, which `pip install --target` leaves out.
LIBRARIES = "libexec/tensorwell"

# conda-forge's libraries need a newer C++ runtime than most systems have, so it is copied too. Its
# files and symbol versions get names of their own. An older copy that is already loaded, as by a
# preloaded allocator, then cannot take its place, and auditwheel can tell it from the system's.
RUNTIME = {
    "libstdc++.so.6": "libtensorwell-stdc++.so.6",
    "libgcc_s.so.1": "libtensorwell-gcc_s.so.1",
}
VERSION_PREFIX = "TENSORWELL_"


def libraries_of(program: Path) -> dict[str, Path]:
    """The libraries in the environment that `program` loads, by soname."""
    listing = subprocess.check_output(["ldd", program], text=True)
    found = re.findall(r"^\s*(\S+) => (.*) \(0x", listing, re.MULTILINE)
    paths = {soname: Path(path).resolve() for soname, path in found}
    return {name: path for name, path in paths.items() if path.is_relative_to(PREFIX.resolve())}


def rename_runtime(elf: lief.ELF.Binary) -> None:
    for entry in elf.dynamic_entries:
        if entry.tag in (entry.TAG.NEEDED, entry.TAG.SONAME) and entry.name in RUNTIME:
            entry.name = RUNTIME[entry.name]
    for requirement in elf.symbols_version_requirement:
        if requirement.name in RUNTIME:
            requirement.name = RUNTIME[requirement.name]
            for version in requirement.get_auxiliary_symbols():
                version.name = VERSION_PREFIX + version.name
                version.hash = elf_hash(version.name)

    soname = elf.get(lief.ELF.DynamicEntry.TAG.SONAME)
    if soname is not None and soname.name in RUNTIME.values():
        for definition in elf.symbols_version_definition:
            for version in definition.auxiliary_symbols:
                version.name = RUNTIME.get(version.name, VERSION_PREFIX + version.name)
            definition.hash = elf_hash(definition.auxiliary_symbols[0].name)


def elf_hash(name: str) -> int:
    """The System V ABI's hash, by which the loader matches versions."""
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ ((value >> 24) & 0xF0)) & 0x0FFFFFFF
    return value


def copy(source: Path, target: Path, search_path: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", "-o", target, source], check=True)
    elf = lief.ELF.parse(target)
    rename_runtime(elf)
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
    elf.remove(lief.ELF.DynamicEntry.TAG.RUNPATH)
    elf.remove(lief.ELF.DynamicEntry.TAG.RPATH)
    elf.add(lief.ELF.DynamicEntryRpath(search_path))
    elf.write(str(target))

    # OpenSSL and GnuTLS would read settings and load plugins from the builder's folder, which on
    # another machine could be anybody's.
    data = target.read_bytes()
    for prefix in map(bytes, (PREFIX, PREFIX.resolve())):
        data = data.replace(prefix, b"/dev/null".ljust(len(prefix), b"/"))
    target.write_bytes(data)
    target.chmod(0o755)


def main(folder: Path, programs: list[Path]) -> None:
    libraries: dict[str, Path] = {}
    for program in programs:
        libraries |= libraries_of(program)
        copy(program, folder / "bin" / program.name, f"$ORIGIN/../{LIBRARIES}")
    for soname, path in libraries.items():
        copy(path, folder / LIBRARIES / RUNTIME.get(soname, soname), "$ORIGIN")

    files = {str(path.relative_to(PREFIX.resolve())) for path in libraries.values()}
    loaded = [package["name"] for package in installed_packages() if files & set(package["files"])]
    compiled_in = ["cli11", "nlohmann_json", "xxhash"]
    write_notices(folder / "share/doc/tensorwell-programs/third-party", loaded + compiled_in)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(path) for path in sys.argv[2:]])
