"""The plans of docs/guide/composing.md, given to their consumers by the code on that page."""

import json
import re

import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
F = torch.nn.functional

PAGE = (PROJECT_ROOT / "docs" / "guide" / "composing.md").read_text("utf-8")
INTRODUCTION, *PARTS = re.split(r"^## ", PAGE, flags=re.MULTILINE)
SECTIONS = dict(part.split("\n", 1) for part in PARTS)

pytestmark = pytest.mark.filterwarnings("ignore:.* is in (beta state|prototype stage)")


def block(text, language):
    [code] = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return code


def check_variable_length_attention(t, out, T, **_):
    lens = t["lens"].tolist()
    assert min(lens) >= 1 and sum(lens) == T and t["longest"].item() == max(lens)
    sequences = zip(*(t[name].transpose(0, 1).split(lens, 1) for name in "qkv"), strict=True)
    for result, qkv in zip(out.unbind(), sequences, strict=True):
        torch.testing.assert_close(result, F.scaled_dot_product_attention(*qkv))


def check_paged_attention(t, expected, PAGE, **_):
    used = []
    for b, length in enumerate(t["lens"].tolist()):
        count = -(-length // PAGE)
        pages = t["table"][b, :count]
        assert t["pages"][b] == count and (t["table"][b, count:] == -1).all()
        used += pages.tolist()
        k, v = (t[name][pages].flatten(0, 1)[:length] for name in ("k_cache", "v_cache"))
        result = F.scaled_dot_product_attention(t["q"][b], k.transpose(0, 1), v.transpose(0, 1))
        torch.testing.assert_close(result, expected[b])
    assert len(set(used)) == len(used) and min(used) >= 0


def check_expert_routing(t, out, E, K, **_):
    greatest, experts = torch.topk(t["logits"], K)
    assert torch.equal(t["experts"].long(), experts)
    torch.testing.assert_close(t["weights"], greatest.softmax(-1).bfloat16())
    counts = torch.bincount(experts.flatten(), minlength=E).tolist()
    assert t["counts"].tolist() == counts
    groups = zip(t["tokens"].split(counts), out.split(counts), strict=True)
    for expert, (tokens, result) in enumerate(groups):
        assert tokens.tolist() == (experts == expert).nonzero()[:, 0].tolist()
        torch.testing.assert_close(result, t["x"][tokens] @ t["w"][expert])


def check_sparse_matrix(coo, csr, matrix, NNZ, **_):
    assert matrix.has_canonical_format and matrix.nnz == NNZ
    converted = csr.to_sparse_coo()
    assert torch.equal(converted.indices(), coo.indices())
    assert torch.equal(converted.values(), coo.values())


def check_boxes(t, overlaps, N, WIDTH, HEIGHT, **_):
    torch.testing.assert_close(overlaps.diagonal(), torch.ones(N))
    filled = t["boxes"] / torch.tensor([WIDTH, HEIGHT] * 2)
    assert filled.min() >= 0 and filled.max() < 1 and (filled[:, 2:].amax(0) > 0.9).all()


def check_quantised_weights(t, weight, OUTLIERS, **_):
    outliers = t["w"].std(0) > 0.2
    assert outliers.sum() == OUTLIERS and torch.equal(outliers, t["stddev"] == 1)
    theirs = type(weight).to_mx(t["w"], torch.float8_e4m3fn, is_swizzled_scales=True)
    assert torch.equal(theirs.qdata.view(torch.uint8), t["data"].view(torch.uint8))
    assert torch.equal(theirs.scale.view(torch.uint8), t["swizzled"].view(torch.uint8))


def check_search(t, **_):
    assert (t["keys"].diff() > 0).all()
    assert 0.3 < torch.isin(t["queries"], t["keys"]).float().mean() < 0.7


# Each section's check takes the dims and the names that the page's code defines.
EXAMPLES = {
    "Variable-length attention": (
        check_variable_length_attention,
        [{"B": 1}, {"B": 7, "T": 7}, {"B": 9, "T": 301, "H": 3}],
    ),
    "Paged attention": (check_paged_attention, [{"B": 1, "S": 1}, {"B": 9, "S": 300, "PAGE": 1}]),
    "Expert routing": (check_expert_routing, [{"T": 3, "E": 16, "K": 1}, {"T": 333, "K": 8}]),
    "A sparse matrix": (
        check_sparse_matrix,
        [{"NNZ": 0}, {"NNZ": "M*N"}, {"M": 3000, "N": 10**9, "NNZ": 2000}],
    ),
    "Boxes": (check_boxes, [{"N": 333, "WIDTH": 1, "HEIGHT": 4000}]),
    "Quantised weights with outliers": (
        check_quantised_weights,
        [{"N": 128, "K": 128, "OUTLIERS": 1}, {"N": 33, "K": 1056, "OUTLIERS": 9}],
    ),
    "A sorted array and its queries": (check_search, [{"N": 1}, {"N": 20_000, "Q": 1001}]),
}


def run_example(title, plan, folder):
    """Runs the page's code on `plan`, as a reader would, and checks what it computes."""
    plan.save(folder / "plan.json")
    names = {}
    exec(block(INTRODUCTION, "python") + block(SECTIONS[title], "python"), names)
    check, _ = EXAMPLES[title]
    check(**{**names, **names["plan"].dims})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for package in ("scipy", "torchao", "transformers"):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("title", SECTIONS)
def test_a_plan_suits_its_consumer_with_other_seeds_and_dims(title, folder):
    plan = tw.Plan.load(block(SECTIONS[title], "json"))
    for changes in [{}, *EXAMPLES[title][1]]:
        for seed in range(3):
            print(f"seed {seed}, with {changes}")
            run_example(title, plan.replace(seed=seed, dims=changes), folder)


@pytest.mark.parametrize(
    ("title", "name", "prefix", "quoted", "dims"),
    [
        ("Expert routing", "logits", "float32[T,E] ", "normal({", {}),
        ("A sparse matrix", "rows", "", "int32[NNZ]", {"N": 10**9, "NNZ": 100}),
        ("A sorted array and its queries", "keys", "", "int64[N] iota", {}),
    ],
)
def test_the_suggested_variations_work(title, name, prefix, quoted, dims, folder):
    plan = json.loads(block(SECTIONS[title], "json"))
    plan["tensors"][name] = prefix + re.search(f"`({re.escape(quoted)}.*?)`", SECTIONS[title])[1]
    run_example(title, tw.Plan.load(plan).replace(dims=dims), folder)
