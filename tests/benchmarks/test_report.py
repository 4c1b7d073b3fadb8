"""The benchmark's arithmetic and its page, on made-up samples. Nothing here is timed."""

import sys
from pathlib import Path

import pytest

from benchmarks import in_process, loopback, report, works
from benchmarks.session import QUICK, Results, Session
from benchmarks.workers import BenchmarkError

OURS = works.product("AVX2")


def verdicts(section, samples):
    results = Results(["AVX2"], samples)
    targets = report.SECTIONS[section].targets()
    return {(target.work, target.goal): target.judge(results, "AVX2") for target in targets}


@pytest.mark.parametrize(("rate", "verdict"), [(45, "4.50x met"), (44, "4.40x **missed**")])
def test_a_ratio_is_of_medians(rate, verdict):
    samples = {"float32 uniform": {OURS: [1, rate, 999], works.NUMPY: [10, 10, 1]}}
    assert verdicts("kernels", samples)["float32 uniform", "4.5 times NumPy"] == verdict


def test_each_vector_target_has_its_own_limit_on_operations():
    judged = verdicts("kernels", {"uint32 bits": {OURS: [3.2]}, in_process.XORS: {OURS: [66]}})
    assert judged["uint32 bits", "75% of AVX2's limit on operations"] == "80.0% met"
    assert judged["uint32 bits", "85% of AVX3's limit on operations"] == "not measured"


def test_ahead_of_every_peer_means_the_fastest_and_needs_them_all():
    target = "float32 uniform", "ahead of every counter-based peer"
    rates = {OURS: [2], **{peer: [1] for peer in works.COUNTER_BASED_PEERS}, works.JAX: [4]}
    assert verdicts("kernels", {"float32 uniform": rates})[target] == "0.50x **missed**"
    rates[works.JAX] = []
    assert verdicts("kernels", {"float32 uniform": rates})[target] == "not measured"


def test_a_stream_in_bytes_is_compared_with_numpy_in_elements():
    samples = {"float32 normal": {OURS: [20]}, loopback.LOCAL_NORMAL: {works.NUMPY: [1]}}
    target = "float32 normal, 4 GiB over loopback", "4.5 times NumPy locally"
    assert verdicts("wire", samples)[target] == "5.00x met"


def test_the_spread_is_of_the_typical_measurement():
    rates = {"steady": [5, 5, 5], "typical": [1, 9, 10, 11, 99], "wild": [1, 2, 9], "once": [7]}
    assert Results(["AVX2"], {"float32 uniform": rates}).spread() == 0.2
    assert Results(["AVX2"], {"server": {OURS: [7]}}).spread() is None


def test_p99_sees_the_tail():
    row = loopback.busy_row("other")
    samples = {row: {OURS: [0.001] * 980 + [0.02] * 20}}
    assert verdicts("calls", samples)[row, "p99 under 5 ms"] == "20 ms **missed**"


def test_a_peer_that_is_not_installed_is_reported_as_missing():
    # Without site-packages, there is no PyTorch.
    command = [sys.executable, "-S", "-m", "benchmarks.python_peers", works.TORCH]
    environment = {"PYTHONPATH": str(Path(__file__).parents[1])}
    with Session(Path(), QUICK, ["AVX2"]) as session:
        torch = session.start(command, peer=works.TORCH, environment=environment)
        session.add("float32 normal", works.TORCH, torch, "fill", "float32", "normal", 16, 0)
        session.run(1)
    blocks = report.blocks({"kernels": session.results})
    assert "| PyTorch | missing: No module named 'torch' |" in blocks["setting"]
    assert "| float32 normal |  |  |  | missing |" in blocks["kernels"]
    assert "| float32 normal | 7 times PyTorch | not measured |" in blocks["targets"]


def test_the_headline_is_of_the_best_vector_target():
    rates = {OURS: [4], works.product("AVX3"): [6], works.NUMPY: [2]}
    made = report.blocks({"kernels": Results(["AVX2", "AVX3"], {"float32 normal": rates})})
    assert "| float32 normal | 3.0 |  |" in made["headline"]


def test_ars_is_compared_with_the_peers_plain_work():
    ars = works.with_ars(works.BITS).name
    samples = {works.BITS.name: {OURS: [2e6], works.MKL_SFMT: [4e6]}, ars: {OURS: [5e6]}}
    assert verdicts("kernels", samples)[ars, "2 times Philox"] == "2.50x met"
    assert verdicts("large", samples)[f"{ars}, into 256 MiB", "1 times oneMKL SFMT"] == "1.25x met"
    made = report.blocks({"kernels": Results(["AVX2"]), "large": Results(["AVX2"], samples)})
    assert "| uint32 bits, into 256 MiB | 2.00 | 5.00 |  | 4.00 |" in made["engines"]


@pytest.mark.parametrize(("path", "names"), report.PAGES.items())
def test_a_page_has_a_place_for_its_blocks_and_keeps_its_prose(path, names):
    page = (Path(__file__).parents[2] / path).read_text("utf-8")
    assert {*names} <= {*report.blocks({name: Results(["AVX2"]) for name in report.SECTIONS})}
    marked = report.replace_blocks(page, dict.fromkeys(names, r"\1 new"))
    assert marked.count(r"\1 new") == len(names)
    assert [line for line in marked.splitlines() if line.startswith("#")] == [
        line for line in page.splitlines() if line.startswith("#")
    ]
    with pytest.raises(BenchmarkError, match="'targets'"):
        report.replace_blocks("", {"targets": ""})
