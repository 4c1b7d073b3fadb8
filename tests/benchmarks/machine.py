"""What a section was measured on, and how quiet the machine was."""

import os
import platform
import re
import subprocess
from pathlib import Path

from .works import GIB


def _commit() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def describe() -> dict[str, str]:
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    cpu = info.get("model name", platform.machine())
    if "cpu family" in info:
        cpu += f" (family {info['cpu family']}, model {info['model']})"
    kind = "virtual " if "hypervisor" in info.get("flags", "") else ""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    system = platform.freedesktop_os_release().get("PRETTY_NAME", "Linux")
    return {
        "CPU": cpu,
        "Machine": f"{len(os.sched_getaffinity(0))} {kind}CPUs, {memory:.0f} GiB, {system}",
        "Commit": _commit(),
    }


def others_cpu_seconds() -> float:
    """CPU time used so far, less that of this process and of its children that have ended."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    user, nice, system, _idle, _waiting, _interrupts, _soft_interrupts, stolen = ticks
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
