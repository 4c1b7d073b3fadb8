"""Plans and datasets as tables, in pyarrow, Polars, DuckDB and Parquet."""

import json
import multiprocessing

import numpy as np
import pytest
from support.manual import run_examples

tw = pytest.importorskip("tensorwell")
pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

NUMBERS = [
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "bool",
]
PLAN = tw.Plan(
    {"image": "uint8[1003,4,3]", "label": "int64[1003] uniform(0,10)", "a b.é": "bool[1003]"},
    rows_per_shard=100,
)
# Several batches, which end inside a byte of the bools.
LARGE = tw.Plan({"x": "float32[9001,1111]", "ok": "bool[9001]", "t": "float32[9001] profile=torch"})


def values_of(column):
    array = column.combine_chunks()
    if not isinstance(array, pa.FixedShapeTensorArray):
        return array.to_numpy(zero_copy_only=False)
    flat = array.storage.flatten().to_numpy(zero_copy_only=False)
    return flat.reshape(len(array), *array.type.shape)


def assert_holds(table, plan, rows=slice(None)):
    table.validate(full=True)
    assert sorted(table.column_names) == sorted(plan)
    for name, tensor in plan.items():
        np.testing.assert_array_equal(values_of(table[name]), tensor[rows], strict=True)


@pytest.fixture(params=["plan", "dataset"])
def rows(request, tmp_path):
    if request.param == "plan":
        return PLAN
    tw.write_dataset(PLAN, tmp_path / "data")
    return tw.open_dataset(tmp_path / "data")


@pytest.mark.parametrize("shape", [[11], [11, 1], [11, 2, 3], [0, 2], [11, 0]])
def test_every_dtype_that_arrow_has(shape):
    plan = tw.Plan({dtype: f"{dtype}{shape}" for dtype in NUMBERS})
    table = pa.table(plan)
    assert table.column_names == NUMBERS
    assert_holds(table, plan)
    for dtype in NUMBERS:
        element = pa.from_numpy_dtype(np.dtype(dtype))
        expected = pa.fixed_shape_tensor(element, shape[1:]) if shape[1:] else element
        assert table[dtype].type == expected


def test_a_tensor_is_a_column():
    for tensor in LARGE.values():
        np.testing.assert_array_equal(values_of(pa.chunked_array(tensor)), tensor, strict=True)


def test_strings_are_fixed_size_binary():
    plan = tw.Plan({"s": "S5[4]"})
    column = pa.table(plan)["s"]
    assert column.type == pa.binary(5) and column.to_pylist() == plan["s"][:].tolist()


def test_parquet_polars_and_duckdb_need_no_glue(rows, tmp_path):
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    parquet.write_table(pa.table(rows), tmp_path / "a.parquet")
    assert_holds(parquet.read_table(tmp_path / "a.parquet"), PLAN)

    labels, images = PLAN["label"][:], PLAN["image"][:].reshape(1003, -1)
    for frame in polars.DataFrame(rows), polars.DataFrame(rows.to_arrow()):
        assert frame["label"].to_list() == labels.tolist()
        assert frame["image"].to_list() == images.tolist()
        assert_holds(frame.to_arrow(), PLAN)

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        query = "select count(*), sum(label), sum(image[2]) from rows"
        assert database.sql(query).fetchall() == [(1003, labels.sum(), images[:, 1].sum())]
        pairs = database.sql("select count(*) from rows a join rows b using (label)").fetchall()
        assert pairs == [((np.bincount(labels) ** 2).sum(),)]
        database.sql(f"copy rows to '{tmp_path}/b.parquet'")
    assert parquet.read_table(tmp_path / "b.parquet")["image"].to_pylist() == images.tolist()


def test_the_manuals_examples(tmp_path, monkeypatch):
    pytest.importorskip("polars"), pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    sections = "Arrow, Polars, DuckDB and Parquet", "A range of rows for each worker"
    plan = run_examples("reading.md", *sections)["plan"]
    assert_holds(parquet.read_table("small.parquet"), plan)
    assert parquet.read_table("large.parquet").num_rows == 1000


def test_workers_each_make_their_own_rows(rows):
    parts = [rows.to_arrow(start, start + 300) for start in range(0, 1003, 300)]
    assert list(map(len, parts)) == [300, 300, 300, 103]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_holds(pa.concat_tables(pool.map(pa.table, parts)), PLAN)
    assert_holds(pa.table(rows.to_arrow(-5)), PLAN, slice(-5, None))
    assert_holds(pa.table(rows.to_arrow(7, 3)), PLAN, slice(0))
    assert pa.schema(rows.to_arrow(names=["label", "image"])).names == ["label", "image"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_batches_join_up_and_outlive_their_stream(request, is_remote):
    server = request.getfixturevalue("server").address if is_remote else None
    batches = list(pa.RecordBatchReader.from_stream(LARGE.to_arrow(13, server=server)))
    assert len(batches) > 2
    assert_holds(pa.Table.from_batches(batches), LARGE, slice(13, None))


def test_a_vast_table_streams_in_constant_memory_without_pyarrow(run_python):
    code = """
        sys.modules["pyarrow"] = None
        import json, nanoarrow
        def peak():
            return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
        plan = tw.Plan({"x": "uint8[1e15,1000] bits", "i": "int64[1e15] iota(axis=0)"})
        stream, rows, peaks = nanoarrow.c_array_stream(plan), 0, []
        for _ in range(40):
            batch = nanoarrow.Array(next(stream))
            assert batch.child(1)[0].as_py() == rows
            rows += len(batch)
            peaks.append(peak())
        print(json.dumps([rows * 1000, (peaks[-1] - peaks[20]) * 1024]))
    """
    streamed, growth = json.loads(run_python(code))
    assert streamed > 500e6 and growth < 100e6


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        *[(f"{d}[4]", f"dtype {d}, which") for d in ["bfloat16", "complex64", "int4", "uint4_x2"]],
        ("float8_e4m3fn[4,2]", "dtype float8_e4m3fn, which"),
        ("int8[5]", "5 rows, and 'good' has 4"),
        ("int8[]", "scalar"),
        ("int8[4,65536,32768]", "2147483648 elements in a row"),
    ],
)
def test_what_is_no_table_is_refused_by_name(recipe, message):
    plan = tw.Plan({"good": "int8[4]", "bad": recipe})
    with pytest.raises(ValueError, match=f"tensor 'bad' .*{message}"):
        pa.table(plan)
    assert pa.table(plan.to_arrow(names="good")).shape == (4, 1)


def test_bad_names_are_refused():
    with pytest.raises(ValueError, match="NUL"):
        tw.Plan({"a\0b": "int8[4]"}).to_arrow()
    for names, message in ([], "empty"), (["lable"], "'lable'"):
        with pytest.raises(ValueError, match=message):
            PLAN.to_arrow(names=names)
    with pytest.raises(ValueError, match=r"start is \['label'\]"):
        PLAN.to_arrow(["label"])


def test_a_failure_in_the_stream_reaches_its_reader(tmp_path):
    tw.write_dataset(PLAN, tmp_path)
    dataset = tw.open_dataset(tmp_path)
    (tmp_path / "label" / "00004.npy").unlink()
    with pytest.raises(OSError, match=r"label/00004\.npy. is missing"):
        pa.table(dataset)
    with pytest.raises(OSError, match="tensor 'x'.*stddev"):
        pa.table(tw.Plan({"s": "float32[9] normal", "x": "float32[9] normal(0,$s)"}))


@pytest.mark.parametrize(
    "read",
    [
        'duckdb.sql("select y from plan limit 3").fetchall()',
        "pyarrow.dataset.Scanner.from_batches(reader).head(3)",  # Its threads read ahead.
    ],
)
def test_a_process_exits_with_streams_half_read(run_python, read):
    code = f"""
        import duckdb, pyarrow.dataset
        plan = tw.Plan({{"x": "float32[1e8,8]", "y": "int8[1e8]"}})
        reader, unread = pyarrow.RecordBatchReader.from_stream(plan), plan.__arrow_c_stream__()
        batch = reader.read_next_batch()
        print(len({read}))
    """
    pytest.importorskip("duckdb")
    assert run_python(code) == "3"


@pytest.mark.parametrize("read", ["pyarrow.table", "polars.DataFrame"])
def test_ctrl_c_stops_a_stream(run_python, read):
    code = f"""
        import signal, time, polars, pyarrow
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tw._core.Reader.fill = lambda *_: signal.raise_signal(signal.SIGINT)
        try:
            try:
                {read}(tw.Plan({{"x": "int8[9]"}}))
            finally:
                time.sleep(0)
        except KeyboardInterrupt:
            print("interrupted")
    """
    pytest.importorskip("polars")
    assert run_python(code) == "interrupted"
