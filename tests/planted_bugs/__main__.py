"""Counts the bugs that `tensorwell.testing.check` finds and its false alarms, beside two baselines.

A bug counts as found only if the right version passes the same test. Exits with 1 if the checker
raises a false alarm, or finds under 95% of a set's bugs on any seed.
"""

import argparse
import importlib
import statistics
import sys
import textwrap
import time
import warnings
from dataclasses import dataclass, field

from planted_bugs import timing
from tensorwell.testing import CheckFailure

LANGUAGES = ("numpy", "triton", "cpp")
SETS = {
    "first": [f"planted_bugs.first.{language}_kernels" for language in LANGUAGES],
    "second": [f"planted_bugs.second.{language}_kernels" for language in LANGUAGES],
    "torch": ["planted_bugs.torch_operators"],
}
REQUIRED_PERCENT = 95


@dataclass
class Score:
    """How one way of testing did on one set."""

    bugs: int
    found: list[int]  # For each seed
    passes: list[float] = field(default_factory=list)  # Seconds, for the right kernels
    false_alarms: int = 0

    def is_good(self):
        return not self.false_alarms and 100 * min(self.found) >= REQUIRED_PERCENT * self.bugs

    def cells(self):
        least, most = min(self.found), max(self.found)
        found = f"{least}" if least == most else f"{least} to {most}"
        return [
            f"{len(self.found)}",
            f"{found} of {self.bugs}" if self.bugs else "",
            f"{self.false_alarms} of {self.false_alarms + len(self.passes)}",
            f"{statistics.median(self.passes):.2f}" if self.passes else "",
        ]


def run_check(subject, kernel, seed):
    try:
        subject.check(kernel, seed)
    except CheckFailure as failure:
        return failure
    return None


def measure(test, subjects, seeds):
    """`test(subject, kernel, seed)` gives something true if it flags the kernel."""
    score = Score(sum(len(subject.bugs) for subject in subjects), [0] * seeds)
    for subject in subjects:
        label = f"{subject.language} {subject.name}"
        missed = {description: [] for description in subject.bugs}
        for seed in range(seeds):
            start = time.perf_counter()
            alarm = test(subject, subject.kernel, seed)
            if alarm:
                score.false_alarms += 1
                print(f"  False alarm: {label}, on seed {seed}")
                if isinstance(alarm, CheckFailure):
                    print(textwrap.indent("\n".join(str(alarm).splitlines()[:4]), "    "))
            else:
                score.passes.append(time.perf_counter() - start)
            for description, kernel in subject.bugs.items():
                if not alarm and test(subject, kernel, seed):
                    score.found[seed] += 1
                else:
                    missed[description].append(seed)
        for description, on_seeds in missed.items():
            if on_seeds:
                print(f"  Missed: {label} {description}, on seeds {on_seeds}")
    if score.bugs:
        print(f"  Found on each seed, of {score.bugs}: {score.found}")
    print(f"  False alarms: {score.false_alarms}")
    if score.passes:
        print(f"  Median seconds of a pass: {statistics.median(score.passes):.2f}")
    return score


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m planted_bugs", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"{', '.join(SETS)} (default: all)")
    parser.add_argument(
        "--seeds", type=int, default=1, metavar="N", help="seeds for the checker (default: 1)"
    )
    parser.add_argument(
        "--no-baselines", action="store_true", help="leave out the baselines, which get one seed"
    )
    arguments = parser.parse_args()
    for name in arguments.sets:
        if name not in SETS:
            parser.error(f"there is no set {name!r}; choose from {', '.join(SETS)}")
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")
    arguments.sets = arguments.sets or list(SETS)
    return arguments


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("ignore", RuntimeWarning)  # Wrong kernels overflow
    tests = [("`check`", run_check, arguments.seeds)]
    if not arguments.no_baselines:
        from planted_bugs import baselines  # Only these need Hypothesis

        tests += [
            ("`torch.randn`", baselines.randn, 1),
            ("Hypothesis", baselines.with_hypothesis, 1),
        ]

    table = [["Set", "Test", "Seeds", "Bugs found", "False alarms", "Median seconds of a pass"]]
    good = True
    for name in arguments.sets:
        subjects = [s for module in SETS[name] for s in importlib.import_module(module).subjects()]
        for title, test, seeds in tests:
            print(f"{name}, with {title}:")
            score = measure(test, subjects, seeds)
            table.append([name, title, *score.cells()])
            if test is run_check and not score.is_good():
                good = False

    table.insert(1, ["---"] * len(table[0]))
    print()
    for row in table:
        print(f"| {' | '.join(row)} |")
    print()
    timing.report()
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
