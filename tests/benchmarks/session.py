"""Takes one section's samples, interleaved, and keeps them with what they were measured on."""

import json
import os
import statistics
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from .workers import MISSING, Command, Worker, start_worker
from .works import GIB, MIB

# The columns of a section that times each work beside one other.
OURS, PEER = "tensorwell", "Peer"


@dataclass(frozen=True)
class Sizes:
    rounds: int = 25
    many_rounds: int = 45  # For sections with few measurements, which drift could otherwise decide.
    long_rounds: int = 15  # For samples that take seconds.
    large_rounds: int = 3
    milliseconds: int = 30
    buffer_bytes: int = MIB
    large_bytes: int = 256 * MIB
    stream_bytes: int = 4 * GIB
    memory_stream_bytes: int = 16 * GIB
    calls: int = 500
    storage_rounds: int = 5
    recipes: int = 5000


QUICK = Sizes(1, 1, 1, 1, 2, MIB // 16, MIB // 16, 32 * MIB, 64 * MIB, 20, 1, 50)


@dataclass
class Results:
    vector_targets: list[str]
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # By row and column.
    peers: dict[str, str] = field(default_factory=dict)  # Each one's greeting.
    setting: dict[str, str] = field(default_factory=dict)

    def get(self, row: str, column: str) -> list[float]:
        return self.samples.get(row, {}).get(column, [])

    def median(self, row: str, column: str) -> float | None:
        samples = self.get(row, column)
        return statistics.median(samples) if samples else None

    def p99(self, row: str, column: str) -> float | None:
        samples = self.get(row, column)
        return statistics.quantiles(samples, n=100, method="inclusive")[-1] if samples else None

    def spread(self) -> float | None:
        """The typical distance between a measurement's quartiles, as a share of its median."""
        quartiles = [
            statistics.quantiles(samples, n=4, method="inclusive")
            for row in self.samples.values()
            for samples in row.values()
            if len(samples) > 1
        ]
        spreads = [(upper - lower) / median for lower, median, upper in quartiles]
        return statistics.median(spreads) if spreads else None

    def is_missing(self, peer: str) -> bool:
        return self.peers.get(peer, "").startswith(MISSING)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> "Results":
        return cls(**json.loads(path.read_text()))


class _Case(NamedTuple):
    rows: list[str]
    column: str
    worker: Worker
    request: tuple[object, ...]
    every: int


class Session(ExitStack):
    """Owns a section's workers, and ends them on leaving."""

    def __init__(self, bin_dir: Path, sizes: Sizes, vector_targets: list[str]) -> None:
        super().__init__()
        self.bin_dir = bin_dir
        self.sizes = sizes
        self.results = Results(vector_targets)
        self._cases: list[_Case] = []

    def start(
        self,
        command: Command,
        *,
        peer: str | None = None,
        one_cpu: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> Worker:
        worker = self.enter_context(start_worker(command, one_cpu=one_cpu, environment=environment))
        if peer:
            self.results.peers[peer] = worker.greeting
        return worker

    def start_with_package(
        self,
        module: str,
        *,
        peer: str | None = None,
        one_cpu: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> Worker:
        """Runs a module in the project's own Python, with a scratch folder as its argument."""
        build_dir, tests = self.bin_dir.parent, Path(__file__).parents[1]
        paths = {
            "PYTHONPATH": os.pathsep.join(map(str, [tests, build_dir / "python"])),
            "TENSORWELL_BIN_DIR": str(self.bin_dir),
        }
        scratch = self.enter_context(TemporaryDirectory(dir=build_dir, ignore_cleanup_errors=True))
        command = (tests.parent / ".venv" / "bin" / "python", "-m", module, scratch)
        return self.start(
            command, peer=peer, one_cpu=one_cpu, environment={**paths, **(environment or {})}
        )

    def add(
        self, rows: str | list[str], column: str, worker: Worker, *request: object, every: int = 1
    ) -> None:
        """Plans a request for every so many rounds. Its samples are dealt to the rows in turn."""
        rows = [rows] if isinstance(rows, str) else rows
        for row in rows:
            self.results.samples.setdefault(row, {})[column] = []
        self._cases.append(_Case(rows, column, worker, request, every))

    def run(self, rounds: int) -> None:
        """Takes the requests in turn, round after round, so that all see the same drift."""
        for round_index in range(rounds):
            print(".", end="", file=sys.stderr, flush=True)
            # Alternate directions, so that nobody always runs in another's wake.
            for case in self._cases[:: -1 if round_index % 2 else 1]:
                samples = [] if round_index % case.every else case.worker.measure(*case.request)
                for i, row in enumerate(case.rows):
                    self.results.samples[row][case.column] += samples[i :: len(case.rows)]
