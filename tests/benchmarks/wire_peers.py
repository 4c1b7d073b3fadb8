"""The workers for Arrow Flight and iperf3: `python -m benchmarks.wire_peers ROLE`."""

import json
import shutil
import socket
import subprocess
import sys
import time
from typing import Any

from .workers import MISSING, BenchmarkError, answer_requests
from .works import ARRAY_BYTES, MIB


def flight_server() -> None:
    import pyarrow as pa
    from pyarrow import flight

    values = pa.Array.from_buffers(pa.float32(), MIB // 4, [None, pa.py_buffer(b"x" * MIB)])
    batch = pa.record_batch([values], ["values"])

    class Server(flight.FlightServerBase):  # type: ignore[misc]
        def do_get(self, _context: Any, ticket: Any) -> Any:
            # A table that repeats one buffer is sent by Arrow's C++, with no Python in the loop.
            return flight.RecordBatchStream(pa.Table.from_batches([batch] * int(ticket.ticket)))

    with Server("grpc://127.0.0.1:0") as server:
        print(f"listening on 127.0.0.1:{server.port}", flush=True)
        sys.stdin.read()


def flight_client() -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import flight

    array = np.ones((ARRAY_BYTES // MIB, MIB // 4), np.float32)

    def measure(address: str, size: str, fate: str) -> float:
        options = [("grpc.enable_http_proxy", 0)]
        with flight.connect(f"grpc://{address}", generic_options=options) as client:
            start = time.perf_counter()
            chunks = client.do_get(flight.Ticket(str(int(size) // MIB)))
            received = 0
            for index, chunk in enumerate(chunks):
                received += 4 * int(chunk.data.num_rows)
                if fate == "keep":
                    array[index % len(array)] = chunk.data[0].to_numpy()
            seconds = time.perf_counter() - start
        if received != int(size):
            raise BenchmarkError(f"Arrow Flight gave {received} bytes, not {size}")
        return received / seconds

    answer_requests(f"pyarrow {pa.__version__}", measure)


def iperf3() -> None:
    def measure(size: str) -> float:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = f"--port={probe.getsockname()[1]}"
        serve = ["iperf3", "--server", "--bind=127.0.0.1", port, "--one-off", "--forceflush"]
        send = ["iperf3", "--client=127.0.0.1", port, f"--bytes={size}", "--length=1M", "--json"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
            try:
                if not any("listening" in line for line in server.stdout or []):
                    raise BenchmarkError("iperf3 could not listen")
                report = json.loads(subprocess.check_output(send, timeout=300))
            finally:
                server.kill()
        return float(report["end"]["sum_received"]["bits_per_second"]) / 8

    if shutil.which("iperf3") is None:
        print(MISSING + "it is not on the PATH")
        return
    answer_requests(subprocess.check_output(["iperf3", "--version"], text=True).split()[1], measure)


if __name__ == "__main__":
    roles = {"flight-server": flight_server, "flight-client": flight_client, "iperf3": iperf3}
    try:
        roles[sys.argv[1]]()
    except ImportError as error:
        print(MISSING + " ".join(str(error).split()))
