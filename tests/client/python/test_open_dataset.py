"""Reading a dataset's files, and saying whether they are all there."""

import json
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")

STORED = PROJECT_ROOT / "tests" / "data" / "datasets"
TENSORS = {
    "images": "uint8[203,5,7]",
    "labels": "int64[203] uniform(0,1000)",
    "waves": "complex64[40,3]",
    "scalar": "float32[]",
    "no rows": "float32[0,4]",
    "empty rows": "int16[9,0]",
}


def same(a, b):
    return (type(a), a.dtype, a.shape, a.tobytes()) == (type(b), b.dtype, b.shape, b.tobytes())


def random_index(rng, shape):
    items, has_array = [], False
    for size in shape[: rng.integers(len(shape) + 1)]:
        kind = rng.integers(6) if size else 0
        if kind == 3:
            items.append(int(rng.integers(-size, size)))
        elif kind > 3 and not has_array:
            has_array = True
            picks = rng.integers(-size, size, rng.integers(0, 9, rng.integers(1, 3)))
            items.append(picks if kind == 4 else rng.random(size) < 0.3)
        else:
            start, stop = (
                None if rng.random() < 0.5 else rng.integers(-size, size + 1) for _ in "ab"
            )
            items.append(slice(start, stop, rng.choice([1, 1, 2, 17, -1, -3])))
        if rng.random() < 0.1:
            items.append(None)
    return tuple(items)


@pytest.fixture
def folder(tmp_path):
    tw.write_dataset(tw.Plan(TENSORS, seed=5, rows_per_shard=50), tmp_path / "data")
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("options", "more"),
    [
        ({"shard_bytes": 300}, {"words": "S3[30,2]", "low": "int4[30,3]", "x2": "uint4_x2[30,2]"}),
        ({"format": "safetensors", "rows_per_shard": 7}, {"__metadata__": "bfloat16[30,4]"}),
        ({"format": "checkpoint", "shard_bytes": 3000}, {"a/b": "float4_e2m1fn_x2[30,4]"}),
        ({"format": "checkpoint"}, {"sequential": "float32[30,4] profile=torch"}),
    ],
)
def test_any_index_reads_what_numpy_takes_from_the_whole(tmp_path, options, more):
    plan = tw.Plan(TENSORS | more, **options)
    tw.write_dataset(plan, tmp_path)
    dataset = tw.open_dataset(tmp_path)
    assert list(dataset) == sorted(plan) and dataset.plan == plan and dataset.nbytes == plan.nbytes
    rng = np.random.default_rng(0)
    for name, whole in plan.read().items():
        stored, made = dataset[name], plan[name]
        assert (stored.shape, stored.dtype, stored.recipe) == (made.shape, made.dtype, made.recipe)
        assert same(np.asarray(stored), whole) and same(dataset.read()[name], whole)
        assert stored.digest() == made.digest() and repr(stored.stats()) == repr(made.stats())
        for _ in range(150):
            index = random_index(rng, whole.shape)
            assert same(stored[index], whole[index]), (name, index)


@pytest.mark.parametrize("threads", [1, 3])
def test_large_windows_of_many_shards(tmp_path, threads):
    plan = tw.Plan(
        {"wide": "uint8[6,1500000] bits", "long": "uint16[3000000] bits"}, shard_bytes=20_000
    )
    tw.write_dataset(plan, tmp_path)
    dataset, whole = tw.open_dataset(tmp_path, threads=threads), plan.read()
    picks = np.random.default_rng(0).integers(0, 3_000_000, 300_000)
    for name, indices in {
        "wide": np.s_[..., ::-1, [4, 4, 0, 5, 4], (slice(None), slice(7, None, 5))],
        "long": np.s_[..., ::-1, ::3, 5::4000, picks],
    }.items():
        for index in indices:
            assert same(dataset[name][index], whole[name][index]), (name, index)


@pytest.mark.parametrize("path", sorted(STORED.glob("v*/*/")), ids=str)
def test_every_released_dataset_opens(path):
    dataset = tw.open_dataset(path)
    for name, values in tw.Plan.load(f"{path}.json").read().items():
        assert same(dataset[name][...], values), name


def test_it_reads_the_files_and_not_the_recipe(folder):
    np.save(folder / "labels" / "00001.npy", np.full(50, -7))
    labels = tw.open_dataset(folder)["labels"]
    assert labels[49] >= 0 and labels[50:100].tolist() == [-7] * 50
    assert labels.stats().min == -7 and labels.to_dask(30).min().compute() == -7
    assert pickle.loads(pickle.dumps(labels)).fill(np.empty(2, np.int64), np.s_[99:101])[0] == -7


def test_it_reads_only_the_parts_that_an_index_needs(tmp_path):
    def bytes_read():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    tw.write_dataset(tw.Plan({"x": "uint8[400,50000]"}, rows_per_shard=100), tmp_path)
    x = tw.open_dataset(tmp_path)["x"]
    for index in 250, [399, 3, 250], np.s_[:, :10], np.s_[::100]:
        before, size = bytes_read(), x[index].nbytes
        assert size <= bytes_read() - before < size + 10_000


def test_an_unfinished_dataset_is_refused_with_its_first_few_names(tmp_path):
    plan = tw.Plan({"images": "uint8[100,4]", "labels": "int64[100]"}, rows_per_shard=5)
    tw.write_dataset(plan, tmp_path, worker="0/2")
    with pytest.raises(
        FileNotFoundError, match=r"20 files are missing: .images/00001\.npy"
    ) as error:
        tw.open_dataset(tmp_path)
    assert str(error.value).count(".npy") == 5
    status = tw.dataset_status(tmp_path)
    assert not status and status.missing[-1] == "labels/00019.npy"
    assert (status.whole_count, status.shard_count, status.missing_count) == (20, 40, 20)
    assert (status.whole_bytes, status.total_bytes) == (600, 1200)

    tw.write_dataset(plan, tmp_path, worker="1/2")
    assert tw.dataset_status(tmp_path).ok
    os.truncate(tmp_path / "labels" / "00007.npy", 130)
    os.truncate(tmp_path / "images" / "00002.npy", 1000)
    with pytest.raises(OSError, match=r"short: .labels/00007\.npy.* too long: .images/00002\.npy"):
        tw.open_dataset(tmp_path)
    status = tw.dataset_status(tmp_path)
    assert (status.short, status.long) == (("labels/00007.npy",), ("images/00002.npy",))
    assert not status.ok and status.whole_count == 38


def test_the_status_follows_headers_whose_length_changes(tmp_path):
    tensors = {"x" * n: "uint8[120]" for n in range(1, 9)}  # For each place in a header's padding.
    tw.write_dataset(tw.Plan(tensors, format="safetensors", rows_per_shard=9), tmp_path)
    assert tw.dataset_status(tmp_path).whole_count == 8 * 14


def test_a_checkpoint_without_its_index_is_not_whole(tmp_path):
    shutil.copytree(STORED / "v2" / "checkpoint", tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors.index.json").unlink()
    assert tw.dataset_status(tmp_path).missing == ("model.safetensors.index.json",)


def test_a_vast_dataset_that_has_barely_begun_has_a_status(tmp_path):
    plan = tw.Plan({"x": f"uint8[{10**15}]"}, rows_per_shard=1)
    tw.write_dataset(plan, tmp_path, worker=(3, 10**15))
    status = tw.dataset_status(tmp_path)
    assert (status.missing_count, len(status.missing)) == (10**15 - 1, 100_000)
    assert status.missing[3] == "x/000000000000004.npy"


@pytest.mark.parametrize("is_read_before", [False, True])
def test_a_shard_that_goes_bad_later_is_named(folder, is_read_before):
    images = tw.open_dataset(folder)["images"]
    if is_read_before:
        images[...]
    (folder / "images" / "00001.npy").unlink()
    os.truncate(folder / "images" / "00003.npy", 1000)
    with pytest.raises(FileNotFoundError, match=r"images/00001\.npy. is missing"):
        images[49:51]
    for row in 150, 199:  # The first is still in the file.
        with pytest.raises(OSError, match=r"images/00003\.npy. is short: it has 1000 of its 1878"):
            images[row]
    assert same(images[[0, 100, 202]], tw.Plan.load(folder)["images"][[0, 100, 202]])


def test_a_shard_with_another_header_is_refused(folder):
    np.save(folder / "labels" / "00000.npy", np.zeros(50, ">i8"))
    for _ in range(2):
        with pytest.raises(OSError, match=r"labels/00000\.npy. has the wrong header"):
            tw.open_dataset(folder)["labels"][3]


def test_a_pickle_needs_its_folder_only_when_it_is_read(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    expected = tw.Plan.load(folder)["images"][7]
    pickled = pickle.dumps(tw.open_dataset("data"))
    monkeypatch.chdir("/")
    assert same(pickle.loads(pickled)["images"][7], expected)
    shutil.rmtree(folder)
    dataset = pickle.loads(pickled)
    assert dataset["images"].shape == (203, 5, 7)
    with pytest.raises(FileNotFoundError, match="every worker must see"):
        dataset["images"][7]
    tw.write_dataset(tw.Plan(TENSORS, seed=6, rows_per_shard=50), folder)
    with pytest.raises(ValueError, match="another plan"):
        dataset["images"][7]


def test_threads_processes_and_a_cluster_read_it(folder, client):
    images, expected = tw.open_dataset(folder)["images"], tw.Plan.load(folder)["images"][...]
    with ThreadPoolExecutor(4) as threads:
        assert same(np.stack(list(threads.map(images.__getitem__, range(203)))), expected)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert same(pool.apply(np.asarray, [images]), expected)
    assert same(client.compute(images.to_dask((33, 2, 7))).result(), expected)


def test_dask_tells_stored_tensors_from_each_other_and_from_generated_ones(folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "other")
    tensors = [*map(tw.open_dataset, [folder, folder, other]), tw.Plan.load(folder)]
    first, again, *others = (mapping["labels"].to_dask().name for mapping in tensors)
    assert first == again and len({first, *others}) == 3


def test_datasets_are_equal_if_they_read_the_same_files(folder, tmp_path):
    dataset, other = map(tw.open_dataset, [folder, shutil.copytree(folder, tmp_path / "other")])
    assert {dataset, tw.open_dataset(folder), pickle.loads(pickle.dumps(dataset))} == {dataset}
    assert dataset != other and dataset["images"] != dataset["labels"]
    assert str(folder) in repr(dataset)


def test_bad_arguments(folder, tmp_path):
    with pytest.raises(KeyError, match="to_torch_dataset"):
        tw.open_dataset(folder)[0]
    with pytest.raises(FileNotFoundError, match="is not a dataset"):
        tw.open_dataset(tmp_path)
    with pytest.raises(IndexError, match="203"):
        tw.open_dataset(folder)["labels"][203]
    with pytest.raises(ValueError, match="read from its files"):
        tw.open_dataset(folder).read(server="127.0.0.1:1")
    with pytest.raises(ValueError, match="read from its files"):
        tw.open_dataset(folder).to_arrow(server="127.0.0.1:1")


def test_rows_per_shard_cuts_every_tensor_at_the_same_rows(folder):
    plan = tw.Plan.load(folder)
    for name in "images", "labels":
        shards = [np.load(path) for path in sorted((folder / name).iterdir())]
        assert [len(shard) for shard in shards] == [50, 50, 50, 50, 3]
        assert same(shards[3], plan[name][150:200])
    stored = json.loads((folder / "tensorwell-plan.json").read_text())
    assert (stored["format_version"], stored["rows_per_shard"]) == (3, 50)
    assert "shard_bytes" not in stored and tw.verify_dataset(folder)
    for copy in (
        pickle.loads(pickle.dumps(plan)),
        tw.Plan.load(plan.to_json()),
        plan.replace(seed=5),
    ):
        assert copy == plan and (copy.rows_per_shard, copy.shard_bytes) == (50, None)
    for options, difference in [
        ({"rows_per_shard": 51}, "rows_per_shard is 51, not 50"),
        ({"shard_bytes": 50}, "shard_bytes is 50, in place of a rows_per_shard of 50"),
    ]:
        assert tw.Plan(TENSORS, seed=5, **options) != plan
        with pytest.raises(ValueError, match=difference):
            tw.write_dataset(tw.Plan(TENSORS, seed=5, **options), folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows_per_shard": 5, "shard_bytes": "256MiB"}, "both given"),
        ({"rows_per_shard": 0}, "rows_per_shard is 0"),
        ({"rows_per_shard": -1}, "rows_per_shard"),
        ({"rows_per_shard": 2.5}, "rows_per_shard"),
        ({"rows_per_shard": 5, "format": "checkpoint"}, "keeps whole"),
        ({"rows_per_shard": 5, "format_version": 2}, "needs format_version 3"),
        ({"rows_per_shard": 1, "format": "npy"}, r"2\^63 shards"),
    ],
)
def test_a_bad_rows_per_shard_is_refused(options, message):
    tensors = dict.fromkeys("ab", f"uint8[{2**62},0]")
    with pytest.raises(ValueError, match=message):
        tw.Plan(tensors, **options)
    with pytest.raises(ValueError, match=message):
        tw.Plan.load({"tensors": tensors, **options})
