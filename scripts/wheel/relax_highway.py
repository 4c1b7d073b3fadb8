"""Lets conda-forge's Highway load with an old libgcc_s: relax_highway.py LIBRARY

It takes one function from GCC 12's, to print half floats when debugging, which we never ask of it.
This makes the reference optional. auditwheel then finds any other that is too new.
"""

import sys
from pathlib import Path

import lief

path = Path(sys.argv[1]).resolve()
elf = lief.ELF.parse(path)
symbol = elf.get_dynamic_symbol("__extendhfdf2")
if symbol is not None and symbol.binding != symbol.BINDING.WEAK:
    symbol.binding = symbol.BINDING.WEAK
    symbol.symbol_version.as_global()
    elf.find_version_requirement("libgcc_s.so.1").remove_aux_requirement("GCC_12.0.0")
    path.unlink()  # It is a hard link into the package cache.
    elf.write(str(path))
