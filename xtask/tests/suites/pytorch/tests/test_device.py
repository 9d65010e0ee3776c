"""Generators, streams, memory, graphs, and what is not emulated."""

import gc
import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def draw(**options):
    return torch.rand(8, device="cuda", **options).tolist()


def test_generators_repeat_and_leave_the_cpus_alone():
    torch.manual_seed(3)
    on_cpu, first, state, second = torch.get_rng_state(), draw(), torch.cuda.get_rng_state(), draw()
    F.dropout(torch.ones(8, device="cuda"))
    assert first != second
    assert torch.equal(on_cpu, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    with torch.random.fork_rng():
        assert draw() == second
    assert draw() == second
    own = torch.Generator("cuda").manual_seed(3)
    assert draw(generator=own) == first
    assert own.get_offset() > 0
    assert own.get_offset() % 4 == 0
    assert draw(generator=own.manual_seed(3 + 2**32)) != first
    assert torch.rand(8).tolist() != first


def test_a_generator_serves_one_device():
    with pytest.raises(RuntimeError, match="Expected a 'cuda' device type for generator"):
        draw(generator=torch.Generator())
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type for generator"):
        torch.rand(2, generator=torch.Generator("cuda"))


def test_checkpoint_repeats_dropout():
    x = torch.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=True)
    y.sum().backward()
    assert set(y.tolist()) == {0, 2}
    assert_close(x.grad, y)


def test_streams_events_and_pinned_memory(double):
    source, result = torch.arange(1.0, 9).pin_memory(), torch.empty(8, pin_memory=True)
    stream, start, end = torch.cuda.Stream(), *(torch.cuda.Event(True) for _ in range(2))
    with torch.cuda.stream(stream):
        start.record()
        torch.cuda._sleep(1000)
        x = source.to("cuda", non_blocking=True)
        x.record_stream(stream)
        result.copy_(double(x), non_blocking=True)
        end.record()
    end.synchronize()
    assert (source.is_pinned(), source.clone().is_pinned()) == (True, False)
    assert start.elapsed_time(end) >= 0
    assert_close(result, 2 * source)


def test_a_tensor_without_its_memory_is_a_fault(logged):
    x = torch.ones(4, device="cuda")
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        x + 1
    assert logged("fault")


def test_a_loader_with_workers_feeds_the_card():
    loader = torch.utils.data.DataLoader(range(4), 2, num_workers=1, pin_memory=True, timeout=60)
    assert [batch.cuda().sum().item() for batch in loader] == [1, 5]


def test_memory_is_counted():
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    x = torch.ones(1024, device="cuda") + 1
    assert torch.cuda.memory_allocated() - before == 4096
    del x
    torch.cuda.empty_cache()
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() - before == 8192


def test_a_launch_that_ignores_the_current_stream_is_a_fault_unless_it_waits(double, logged):
    default = torch.cuda.default_stream()
    with torch.cuda.stream(torch.cuda.Stream()):
        double(torch.ones(4, device="cuda"))
        x = torch.ones(4, device="cuda")
        torch.cuda.synchronize()
        double(x, default)
        assert logged("fault") == []
        double(x + 1, default)
    assert "race between streams" in logged("fault")[0]


def test_a_copy_that_does_not_block_needs_a_wait():
    ones, result = torch.ones(4, device="cuda"), torch.zeros(4, pin_memory=True)
    result.copy_(ones, non_blocking=True)
    assert result.sum() == 0
    torch.cuda.synchronize()
    assert result.sum() == 4


def test_a_child_with_an_environment_of_its_own_has_the_card():
    script = "import ctypes; assert ctypes.CDLL('libcudart.so.13').cudaFree(None) == 0"
    subprocess.run([sys.executable, "-c", script], env={}, check=True)


def test_a_graph_runs_at_replay_only(double):
    x, count = torch.ones(4, device="cuda"), torch.zeros(1, device="cuda")
    index, graph = torch.tensor([3, 0], device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count += 1
        y = double(x + count).clone()[index + 0] + torch.arange(2, device="cuda") // count.long()
        noise = torch.rand(4, device="cuda")
    assert count.item() == 0
    graph.replay()
    first = noise.tolist()
    assert y.tolist() == [4, 5]
    x.copy_(torch.arange(4.0))
    graph.replay()
    assert (count.item(), y.tolist()) == (2, [10, 4])
    assert noise.tolist() != first


def test_a_graphed_module_trains():
    layer, x = torch.nn.Linear(3, 2).cuda(), torch.randn(4, 3, device="cuda")
    graphed = torch.cuda.make_graphed_callables(layer, (torch.zeros_like(x),))
    graphed(x).sum().backward()
    assert_close(layer.weight.grad, x.sum(0).expand(2, 3))


READ_BACKS = {
    "item": lambda x: x.sum().item(),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "equal": lambda x: torch.equal(x, x),
}


def capture(function):
    """After a capture that fails, `torch.cuda.graph` leaves its stream current, and in old releases
    cannot be used again."""
    x, graph = torch.ones(2, 2, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        try:
            function(x)
        finally:
            graph.capture_end()


@pytest.mark.parametrize("name", READ_BACKS)
def test_a_read_back_during_capture_is_a_fault(name, logged):
    with pytest.raises(RuntimeError, match="captur"):
        capture(READ_BACKS[name])
    assert logged("fault")
    assert not logged("lack")


def test_a_copy_to_the_host_during_capture_fails(logged):
    with pytest.raises(RuntimeError, match="captur"):
        capture(lambda x: x.cpu())


NOT_EMULATED = {
    "batch_norm_stats": lambda x: torch.batch_norm_stats(x, 1e-5),
    "quantized": lambda x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8),
    "ZeroDivisionError": lambda x: x.long() // 0,
    "profiler": lambda x: torch.profiler.profile().start(),
    "nvrtc": lambda x: torch.cuda.jiterator._create_jit_fn(
        "template <typename T> T same(T x) { return x; }"
    )(x),
}


@pytest.mark.parametrize("name", NOT_EMULATED)
def test_what_is_not_emulated_is_logged_by_name(name, logged):
    with pytest.raises(RuntimeError):
        NOT_EMULATED[name](torch.ones(2, 2, device="cuda"))
    assert name.lower() in logged("lack")[0].lower()


def test_asking_about_libraries_is_no_lack(logged):
    assert "CUDA" in torch.__config__.show()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.ones(2, device="cuda").sum()
    assert "aten::sum" in [event.name for event in profile.events()]
    assert not logged("lack")


def test_a_plain_python_is_set_up_when_it_initialises_cuda():
    script = """
import sys, torch
assert "_kernel_matrix_torch.kernel" not in sys.modules
print(torch.ones(3, device="cuda").sum().item())
"""
    variables = ("KERNEL_MATRIX_GPU_LOG", "KERNEL_MATRIX_DEVICE_CODE")
    plain = {name: value for name, value in os.environ.items() if name not in variables}
    assert subprocess.check_output([sys.executable, "-c", script], env=plain) == b"3.0\n"
