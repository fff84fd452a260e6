"""The request loop and the clock of the Python peers; see benches/grid/peers.rs."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

Run = Callable[[], object]


class Request(NamedTuple):
    """One case to time."""

    op: str
    dtype: str
    size: int
    batch: int


class Part(NamedTuple):
    """A call on a share of the batch, whose time is scaled to the whole."""

    run: Run
    share: float


def arguments() -> tuple[str, str]:
    """Return the peer's name and device, and set JAX up for them before it is imported."""
    name, device = sys.argv[1:3]
    os.environ["JAX_PLATFORMS"] = device
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return name, device


def median_us(run: Run | Part) -> float:
    """Time warm calls of `run`, which waits for its result."""
    if isinstance(run, Part):
        return median_us(run.run) / run.share
    run()
    times: list[float] = []
    begin = time.perf_counter()
    while len(times) < 5 or (len(times) < 1000 and time.perf_counter() - begin < 0.1):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        del result
        if len(times) >= 3 and times[-1] > 0.1:
            break
    return statistics.median(times) * 1e6


def serve(prepare: Callable[[Request], Mapping[str, Run | Part]]) -> None:
    """Answer each request with the times of the calls that `prepare` gives for it."""
    print("ready", flush=True)
    for line in sys.stdin:
        op, dtype, size, batch = line.split()
        name = {"f32": "float32", "f64": "float64"}[dtype]
        runs = prepare(Request(op, name, int(size), int(batch)))
        print(*(f"{label}={median_us(run)}" for label, run in runs.items()), flush=True)
        del runs
