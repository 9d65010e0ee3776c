"""Checks results, measures time on the GPU, and prints tables."""

from __future__ import annotations

import statistics
import time
from typing import Callable, Iterable, Sequence

import torch
from torch import Tensor

Call = Callable[[], object]

_ROUNDS = 15
# A graph repeats a short call until it lasts about this long, so that starting it hardly counts.
_GRAPH_MICROSECONDS = 2000
_MOST_REPEATS = 100


def require_close(what: str, got: Tensor, expected: Tensor, tolerance: float) -> None:
    """Stops the run unless `got` is within `tolerance` of `expected`, relative to its L2 norm."""
    if got.shape != expected.shape:
        raise SystemExit(f"{what} has shape {list(got.shape)}, not {list(expected.shape)}")
    error = float((got.double() - expected.double()).norm() / expected.double().norm())
    if not error <= tolerance:  # NaN fails too.
        raise SystemExit(f"{what} is wrong: its relative error is {error:.3g}, over {tolerance:g}")


def device_times(*calls: Call) -> list[float]:
    """Returns each call's median device time in microseconds, replayed as a CUDA graph.

    The calls take turns, so a drifting clock slows all alike.
    """
    repeats = []
    for call in calls:
        once = _replay(_capture(call, 1))
        repeats.append(max(1, min(_MOST_REPEATS, int(_GRAPH_MICROSECONDS / once))))
    graphs = [_capture(call, count) for call, count in zip(calls, repeats)]
    rounds = [[_replay(graph) for graph in graphs] for _ in range(_ROUNDS)]
    return [statistics.median(times) / count for times, count in zip(zip(*rounds), repeats)]


def wall_times(*calls: Call) -> list[float]:
    """Returns each call's median time in microseconds as Python sees it, with dispatch."""

    def timed(call: Call) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(_MOST_REPEATS):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / _MOST_REPEATS

    rounds = [[timed(call) for call in calls] for _ in range(_ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds)]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown, each row as soon as it is known."""
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def _capture(call: Call, repeats: int) -> torch.cuda.CUDAGraph:
    # Compiling and making handles cannot be captured, so a call on the same stream comes first.
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(repeats):
            call()
    return graph


def _replay(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    # The first replay keeps the GPU busy while the timed one is queued.
    graph.replay()
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    milliseconds: float = start.elapsed_time(end)
    return milliseconds * 1e3
