"""The package among threads, signals and forks, each case in an interpreter of its own."""

import pickle
import subprocess
import sys

import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")


def test_no_extra_is_imported_until_it_is_used(run_python):
    loaded = run_python("""
        tw.Tensor(3)[:]
        tw.Tensor(3, server="localhost:1").recipe
        extras = "grpc", "google.protobuf", "dask", "fsspec", "torch", "tqdm"
        print([module for module in extras if module in sys.modules])
    """)
    assert loaded == "[]"


def test_a_source_tree_says_that_it_is_not_built():
    command = [sys.executable, "-B", "-c", "import tensorwell"]
    result = subprocess.run(command, cwd=PROJECT_ROOT / "client/python", capture_output=True)
    assert b"_core is not built for Python" in result.stderr


@pytest.mark.parametrize(
    "name", ["_feed.feed", "_inputs.inputs", "_weights.weights", "_weights.write_weights"]
)
def test_a_function_is_found_where_old_pickles_look(name):
    module, function = name.split(".")
    found = pickle.loads(f"ctensorwell.models.{module}\n{function}\n.".encode())
    assert found is getattr(tw.models, function)


def test_a_missing_extra_is_named(run_python):
    messages = run_python("""
        sys.modules["grpc"] = sys.modules["dask"] = None
        for use in (tw.Tensor(3, server="localhost:1").digest, tw.Tensor(3).to_dask):
            try:
                use()
            except ImportError as error:
                print(error)
    """)
    assert "tensorwell[remote]" in messages
    assert "tensorwell[dask]" in messages


@pytest.mark.parametrize(
    "endless",
    [
        "tw.Tensor(10**18).digest()",
        "tw.Tensor(10**18, threads=1).digest()",
        "tw.Tensor(10**18, 'int32', 'uniform(0,100)', profile='tflite')[-1]",
        "tw.verify_dataset(sys.argv[1])",
        "tw.Tensor(3, 'int64', 'count({int8[1e15] uniform(0,3)})')[0]",
        "tw.Tensor(10**7, dist='{float32[1e7,1e7] normal | sort}[:,0]')[:]",
    ],
)
def test_other_threads_run_and_ctrl_c_stops_the_work(run_python, tmp_path, endless):
    # The signal comes from a Python thread, which could not run if the work held the GIL.
    output = run_python(
        f"""
        import os, signal, threading, time
        plan = {{"shard_bytes": 1, "tensors": {{"x": "uint8[1000000000000]"}}}}
        tw.write_dataset(plan, sys.argv[1], worker=(0, 10**12))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threads_before = len(os.listdir("/proc/self/task"))
        timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
        try:
            timer.start()
            {endless}
        except KeyboardInterrupt:
            while len(os.listdir("/proc/self/task")) > threads_before:
                time.sleep(0.01)
            print("interrupted", tw.Tensor((), "int8", "constant(5)")[()])
        """,
        tmp_path,
    )
    assert output == "interrupted 5"


@pytest.mark.parametrize(
    "doomed",
    [
        "tw.Tensor(2, 'int32', tw.Distribution('categorical', weights))",
        "tw.Tensor.from_recipe(recipe)",
        "tw.Plan({'x': recipe})",
    ],
)
def test_ctrl_c_stops_the_building_of_a_table(run_python, tmp_path, doomed):
    # The second list is refused once the first has its table, so work that goes on ends that way.
    # The timer counts this process's own CPU time, which the machine's load does not change.
    output = run_python(
        f"""
        import signal
        import numpy as np
        weights = np.zeros((2, 10**7))
        weights[0] = 1
        np.save(sys.argv[1], weights.astype("uint8"))
        recipe = f"int32[2] categorical(@{{sys.argv[1]}})"
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        try:
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
                {doomed}
            except ValueError as error:
                print(error)
        except KeyboardInterrupt as interrupt:
            print("interrupted after", interrupt.__context__)
        """,
        tmp_path / "weights.npy",
    )
    assert output == "interrupted after None"


def test_python_exits_cleanly_while_daemon_threads_generate(run_python):
    output = run_python("""
        import threading, time
        def forever(size):
            while True:
                tw.Tensor(size, threads=1).digest()
        for size in (1000, 10**18):
            threading.Thread(target=forever, args=(size,), daemon=True).start()
        class SlowToDie:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.modules["slow"] = SlowToDie()
        time.sleep(0.1)
        print("done")
    """)
    assert output == "done"


@pytest.mark.parametrize(
    "work",
    [
        "tw.write_dataset(plan, f'{sys.argv[1]}/{n}', server=sys.argv[2])",
        "tw.write_dataset(plan, f'{sys.argv[1]}/{n}', server=sys.argv[2], shards_in_flight=1)",
        "tw.write_dataset(plan, f'memory://{n}')",
        "tw.write_dataset(plan, f'local://{sys.argv[1]}/{n}', progress=True)",
        # With this on, even making a thread's state waits for the GIL.
        "tracemalloc.start(); tw.write_dataset(plan, f'memory://{n}')",
        "tw.Plan.load('memory://stored')",
        "plan.save(f'{sys.argv[1]}/x.safetensors', server=sys.argv[2])",
        "tw.Tensor([SlowIndex()])",
        "tw.Tensor(9)[SlowIndex()]",
        "tw.Tensor(9)[: SlowIndex()]",
        "tw.Tensor.from_recipe('int8[1] name=a,')",
    ],
)
def test_python_exits_cleanly_while_native_code_calls_it_back(run_python, tmp_path, server, work):
    output = run_python(
        f"""
        import itertools, threading, time, tracemalloc, warnings
        plan = tw.Plan({{"x": "uint8[20000]"}}, shard_bytes=1000)
        tw.write_dataset(plan, "memory://stored")
        class SlowIndex:
            def __index__(self):
                time.sleep(0.02)
                return 1
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: time.sleep(0.02)
        has_begun = threading.Event()
        def forever():
            for n in itertools.count():
                {work}
                has_begun.set()
        threading.Thread(target=forever, daemon=True).start()
        class SlowToDie:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.modules["slow"] = SlowToDie()
        has_begun.wait()
        time.sleep(0.02)
        print("done")
        """,
        tmp_path,
        server.address,
    )
    assert output == "done"


def test_an_exit_handler_that_runs_after_ours_can_use_threads(run_python):
    # Handlers run last to first, so this one must be there before the package is imported.
    pytest.importorskip("pyarrow")
    program = """
        import atexit, sys
        @atexit.register
        def late():
            print(tw.write_dataset(plan, "memory://late").shard_count)
            print(pyarrow.dataset.Scanner.from_batches(reader).count_rows())
        import pyarrow.dataset, tensorwell as tw
        tw.write_dataset({"tensors": {"x": "uint8[1]"}}, "memory://first")
        plan = tw.Plan({"x": "uint8[20000]"}, shard_bytes=1000)
        reader = pyarrow.RecordBatchReader.from_stream(plan)
    """
    assert run_python(program, imports="").split() == ["20", "20000"]


def test_threads_can_call_python_after_its_exit_handlers_are_cleared(run_python):
    # Some versions of multiprocessing clear them in every child.
    output = run_python("""
        import atexit
        atexit._clear()
        plan = tw.Plan({"x": "uint8[20000]"}, shard_bytes=1000)
        print(tw.write_dataset(plan, "memory://cleared").shard_count)
    """)
    assert output == "20"


def test_forked_workers_generate_the_right_bytes(run_python):
    output = run_python("""
        import hashlib, multiprocessing, threading
        tensor = tw.Tensor((4, 3_000_000), "float32", "normal", seed=1, threads=3)
        def row_digest(row):
            return hashlib.sha256(tensor[row]).hexdigest()
        expected = [row_digest(row) for row in range(4)]
        # The fork happens in the middle of another thread's read.
        threading.Thread(target=tw.Tensor(10**18, threads=2).digest, daemon=True).start()
        with multiprocessing.get_context("fork").Pool(4) as pool:
            print(pool.map(row_digest, range(4), chunksize=1) == expected)
    """)
    assert output == "True"


def test_a_forked_child_reads_a_row_that_its_parent_was_making(run_python):
    # The parent's thread spends nearly all its time making the row of the tensor that is current.
    output = run_python("""
        import os, threading
        recipe = "float32[1000000] normal | sort"
        expected = tw.Tensor.from_recipe(recipe)[0]
        begun = threading.Semaphore(0)
        def read_for_ever():
            global current
            while True:
                current = tw.Tensor.from_recipe(recipe)
                begun.release()
                current[0]
        threading.Thread(target=read_for_ever, daemon=True).start()
        begun.acquire()
        for _ in range(3):
            if os.fork() == 0:
                os._exit(int(current[0] != expected))
            print(os.wait()[1])
    """)
    assert output.split() == ["0"] * 3


def test_remote_reads_after_a_fork_work_or_fail_at_once(run_python, server):
    output = run_python(
        """
        import multiprocessing
        local, remote = tw.Tensor(1000, seed=1), tw.Tensor(1000, seed=1, server=sys.argv[1])
        def read(_):
            assert local[:].shape == (1000,)
            try:
                return "same" if (remote[:] == local[:]).all() else "different"
            except RuntimeError as error:
                return "refused" if "spawn" in str(error) else str(error)
        for _ in range(2):
            with multiprocessing.get_context("fork").Pool(4) as pool:
                print(set(pool.map(read, range(8))), read(0))
        """,
        server.address,
    )
    assert output.splitlines() == ["{'same'} same", "{'refused'} same"]


def test_ctrl_c_stops_a_remote_read(run_python, start_server):
    frozen = start_server()
    output = run_python(
        """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tensor = tw.Tensor(10, server=tw.Server(sys.argv[1], silence_timeout=1e6))
        tensor[:]
        os.kill(int(sys.argv[2]), signal.SIGSTOP)
        while open(f"/proc/{sys.argv[2]}/stat").read().split()[2] != "T":
            pass
        for read in (tensor.digest, tensor.__array__):
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                read()
            except KeyboardInterrupt:
                print("interrupted")
        """,
        frozen.address,
        frozen.pid,
    )
    assert output.split() == ["interrupted"] * 2


def test_remote_reads_still_work_wherever_ctrl_c_lands(run_python, server):
    output = run_python(
        """
        import itertools
        tensor = tw.Tensor(10, server=sys.argv[1])
        expected = tensor[:].tobytes()
        # Python handles a signal as it enters a function, such as the __exit__ of a lock.
        def interrupt(frame, event, _):
            if event == "call" and next(entered) == target:
                raise KeyboardInterrupt
        for target in itertools.count():
            entered = itertools.count()
            sys.setprofile(interrupt)
            try:
                tensor[:]
            except KeyboardInterrupt:
                pass
            sys.setprofile(None)
            assert tensor[:].tobytes() == expected
            if next(entered) <= target:
                break
        print(target)
        """,
        server.address,
    )
    assert int(output) > 10


def test_python_exits_cleanly_with_a_remote_read_half_done(run_python, server):
    output = run_python(
        """
        source = tw.Tensor(1 << 30, server=sys.argv[1])._source
        chunks = source.chunks(source.open(...))
        print(any(chunks))
        """,
        server.address,
    )
    assert output == "True"


def test_a_full_disk_is_an_os_error_and_leaves_no_shard(run_python, tmp_path):
    output = run_python(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        try:
            tw.write_dataset({"tensors": {"x": "uint8[5000000]"}}, sys.argv[1])
        except OSError as error:
            print(error)
        """,
        tmp_path,
    )
    assert "00000.npy" in output
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["tensorwell-plan.json"]


@pytest.mark.parametrize(
    "read",
    [
        "tw.Tensor(2**30, 'int64', 'permutation', profile='torch')[:1]",
        "tw.Tensor(2**28, dist='normal | sort', threads=2)[: 10**6]",
    ],
)
def test_a_permutation_that_cannot_be_built_is_a_memory_error(run_python, read):
    output = run_python(f"""
        import resource
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
        try:
            {read}
        except MemoryError:
            print("refused")
    """)
    assert output == "refused"
