"""What a notebook shows of a tensor or a plan."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
Image = pytest.importorskip("PIL.Image")

WHITE, RED = (255, 255, 255), (230, 0, 0)


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.text, self.tags, self.bars, self.pixels = "", [], [], None
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        named = dict(attributes)
        if "title" in named:
            self.bars.append(int(named["title"].replace(",", "")))
        if tag == "img":
            png = base64.b64decode(named["src"].removeprefix("data:image/png;base64,"))
            self.pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))

    def handle_data(self, data):
        self.text += data

    def where(self, colour):
        return (self.pixels == colour).all(axis=-1)


def test_a_small_tensor_is_shown_whole_with_its_mask_and_nans():
    tensor = tw.Tensor((30, 40), "bfloat16", "normal | sprinkle(nan=0.05) | tril")
    page, values = Page(tensor), tensor[...].astype(float)
    assert tensor.recipe in page.text and "1,200 elements, 2.3 KiB" in page.text
    assert "sample" not in page.text
    assert page.bars == list(tensor.stats().histogram[0])
    assert np.array_equal(page.where(WHITE), values == 0)
    assert np.array_equal(page.where(RED), np.isnan(values))


def test_a_vast_tensor_is_sampled_across_its_last_two_axes():
    page = Page(tw.Tensor((3, 10**9, 10**9), "float32", "normal | tril"))
    assert page.text.count("A sample") == 2 and "[0, ::7812501, ::7812501]" in page.text
    assert np.array_equal(page.where(WHITE), ~np.tri(128, dtype=bool))
    assert 10_000 < sum(page.bars) < 100_000


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        ("float32[1e6,1e6] normal profile=torch", "from its start"),
        ("float32[4,1e9] normal | sort", "would be slow"),
        ("int64[1e9] permutation profile=torch", "would be slow"),
        ("float32[9] normal(0,{float32[9] normal})", "cannot be shown"),
        ("float32[0,5]", "0 elements"),
        ("float32[]", "All the values"),
        ("float32[5] constant(nan)", "5 NaN"),
        ("S4096[1e6,1e3]", "A sample"),
        ("complex64[9,9]", "in magnitude"),
        ("float4_e2m1fn_x2[9,9]", "The whole tensor"),
        ("bool[" + ",".join("2" * 30) + "]", "A sample"),
        ("complex128[4e18]", "55.5 EiB"),
    ],
)
def test_any_tensor_is_shown_without_a_long_read(recipe, said):
    assert said in Page(tw.Tensor.from_recipe(recipe)).text


def test_no_server_is_asked(reserve_address):
    assert Page(tw.Tensor((4, 4), server=reserve_address())).pixels.shape == (4, 4, 3)


def test_names_stay_text(tmp_path):
    name = "<img src=x onerror=alert(1)><b>&amp;"
    plan = tw.Plan({name: "int8[2048]"})
    tw.write_dataset(plan, tmp_path)
    dataset = tw.open_dataset(tmp_path)
    for shown in plan, plan[name], dataset, dataset[name]:
        page = Page(shown)
        assert name in page.text and "2 KiB" in page.text
        assert "b" not in page.tags and page.tags.count("img") == (shown not in (plan, dataset))


def test_a_long_plan_shows_its_first_tensors():
    page = Page(tw.Plan({f"t{i}": "int8[4]" for i in range(3000)}))
    assert "3,000 tensors" in page.text and "first 50" in page.text and page.tags.count("tr") == 51
