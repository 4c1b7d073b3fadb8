"""Draws the main works' rates beside the peers'."""

import statistics
from pathlib import Path
from typing import Any

from . import loopback, works
from .session import Results
from .tables import number, stream_rates

_WORKS = [*works.MAIN_WORKS, works.GAMMA]
_OURS, _THEIRS = "#1f6fb2", "#a9b1ba"


def _panel(axes: Any, title: str, rates: dict[str, float]) -> None:
    names = sorted(rates, key=rates.__getitem__)
    colours = [_OURS if name.startswith("tensorwell ") else _THEIRS for name in names]
    bars = axes.barh(names, [rates[name] for name in names], color=colours)
    axes.bar_label(bars, [number(rates[name], 1e9) for name in names], padding=3)
    axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
    axes.margins(x=0.15, y=0.02)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(kernels: Results, wire: Results | None, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rc("font", size=9)
    matplotlib.rc("svg", fonttype="none", hashsalt="tensorwell")
    figure = Figure(figsize=(10, 8.5), layout="constrained")
    figure.suptitle(f"GB/s on {kernels.setting['CPU']}. Fills are one thread into 1 MiB.")
    for index, work in enumerate(_WORKS, 1):
        columns = kernels.samples[work.name].items()
        rates = {c: statistics.median(rates) * work.element_bytes for c, rates in columns if rates}
        _panel(figure.add_subplot(3, 2, index), work.name, rates)
    if wire:
        names = {works.UNIFORM.name: ", uniform", works.NORMAL.name: ", normal"}
        rates = {
            sender + names.get(data, ", no generation"): statistics.median(samples)
            for sender, data, samples in stream_rates(wire)
            if samples and data in (*names, loopback.READY_BYTES)
        }
        _panel(figure.add_subplot(3, 2, 6), "4 GiB of float32 over loopback", rates)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
