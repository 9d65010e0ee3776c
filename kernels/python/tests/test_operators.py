"""What makes the kernels good PyTorch operators: the compiler, streams, devices, large tensors."""

import pytest
import torch
from torch.testing import assert_close

import km_kernels as km

MEAN, STD = [0.1, 0.2, 0.3], [0.5, 0.25, 2.0]
GIB = 2**30
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
needs_large_gpu = pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.get_device_properties(0).total_memory < 30 * GIB,
    reason="no GPU with 30 GiB",
)


def attention_inputs(n):
    # One sample for each map, so that the order of atomic sums cannot vary.
    levels = torch.tensor([[3, 4], [2, 2]]), torch.tensor([0, 12])
    return [
        torch.rand(n, 16, 2, 5),
        *levels,
        torch.rand(n, 1, 2, 2, 1, 2),
        torch.rand(n, 1, 2, 2, 1),
    ]


def transport_inputs(n):
    return [torch.rand(n, 5), torch.rand(n, 7), torch.rand(5, 7)]


def transport(source, target, cost):
    result = km.sinkhorn(source, target, cost.detach(), 0.5, max_iter=40, threshold=1e-4)
    return result.distance


def images(n):
    return [torch.rand(n, 3, 4, 5)]


def pixels(n):
    return [torch.randint(0, 256, (n, 4, 5, 3), dtype=torch.uint8)]


CALLS = {
    "deform_attn": (km.deform_attn, attention_inputs),
    "sinkhorn": (transport, transport_inputs),
    "normalize": (lambda x: km.normalize(x, MEAN, STD), images),
    "normalize_in_place": (lambda x: km.normalize(x.clone(), MEAN, STD, inplace=True), images),
    "normalize_uint8": (lambda x: km.normalize_uint8(x, MEAN, STD), pixels),
}
every_call = pytest.mark.parametrize(("function", "make_inputs"), CALLS.values(), ids=CALLS)


def forward_and_backward(function, inputs):
    leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in inputs]
    output = function(*leaves)
    if output.requires_grad:
        output.backward(output.detach())
    return [output.detach(), *(leaf.grad for leaf in leaves if leaf.grad is not None)]


def assert_same(actual, expected):
    assert_close(actual, expected, atol=0, rtol=0, check_device=False)


@every_call
def test_compiles_as_one_graph(device, function, make_inputs):
    compiled = torch.compile(function, fullgraph=True)
    for batch in 2, 3:  # The second size makes the compiler trace with a symbolic one.
        inputs = [t.to(device) for t in make_inputs(batch)]
        assert_same(forward_and_backward(compiled, inputs), forward_and_backward(function, inputs))


def test_compiled_in_place_call_changes_its_input(device):
    x = torch.rand(2, 3, 4, 5, device=device)
    expected = km.normalize(x, MEAN, STD)
    torch.compile(lambda x: km.normalize(x, MEAN, STD, inplace=True), fullgraph=True)(x)
    assert_same(x, expected)


def test_compiled_module(device):
    source, target, cost = (t.to(device) for t in transport_inputs(2))
    solver = km.Sinkhorn(cost, 0.5)
    assert_same(torch.compile(solver, fullgraph=True)(source, target), solver(source, target))


OPERATORS = {
    "deform_attn": lambda: attention_inputs(2),
    "deform_attn_backward": lambda: [*attention_inputs(2), torch.rand(2, 1, 10)],
    "sinkhorn-log": lambda: [*transport_inputs(2), 0.5, 3, 0.0, True, True],
    "sinkhorn-scaling": lambda: [*transport_inputs(2), 0.5, 3, 0.0, False, False],
    "sinkhorn_backward": lambda: [torch.rand(2), torch.rand(2, 5), torch.rand(2, 7)],
    "normalize": lambda: [images(2)[0].transpose(2, 3), MEAN, STD, False],
    "normalize_": lambda: [*images(2), MEAN, STD, False],
    "normalize_u8": lambda: [*pixels(2), MEAN, STD, torch.float16],
}


def operator_and_arguments(name, device):
    arguments = [x.to(device) if torch.is_tensor(x) else x for x in OPERATORS[name]()]
    return getattr(torch.ops.km_kernels, name.split("-")[0]).default, arguments


@pytest.mark.quick
@pytest.mark.parametrize("name", OPERATORS)
def test_strides_make_no_difference(device, name):
    operator, dense = operator_and_arguments(name, device)
    strided = [torch.stack([x, x + 1], -1)[..., 0] if torch.is_tensor(x) else x for x in dense]
    assert_same(operator(*strided), operator(*dense))
    assert_same(strided[0], dense[0])


@pytest.mark.skipif(not hasattr(torch.library, "opcheck"), reason="needs PyTorch 2.4")
@pytest.mark.parametrize("name", OPERATORS)
def test_schema_and_shapes_describe_the_operator(device, name):
    operator, arguments = operator_and_arguments(name, device)
    results = torch.library.opcheck(operator, tuple(arguments))
    assert set(results.values()) == {"SUCCESS"}


@needs_gpu
@every_call
def test_runs_on_the_current_stream(function, make_inputs):
    inputs = [t.cuda() for t in make_inputs(2)]
    expected = forward_and_backward(function, inputs)
    late = [torch.zeros_like(t) for t in inputs]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # Fill this stream's memory pool now, because a fresh allocation may wait for the device.
        forward_and_backward(function, late)
        # A launch on any other stream would overtake these copies, and read zeros.
        torch.cuda._sleep(200_000_000)
        for to, source in zip(late, inputs):
            to.copy_(source)
        actual = forward_and_backward(function, late)
    torch.cuda.synchronize()
    assert_same(actual, expected)


@pytest.mark.quick
@needs_gpu
@every_call
def test_replays_as_a_graph(function, make_inputs):
    captured, inputs = ([t.cuda() for t in make_inputs(2)] for _ in range(2))
    expected = function(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = function(*captured)
    for to, source in zip(captured, inputs):
        to.copy_(source)
    graph.replay()
    assert_same(output, expected)


def half_attention(value, *others):
    return km.deform_attn(value.half(), *others)


def transport_plan(source, target, cost):
    result = km.sinkhorn(source, target, cost.detach(), 0.5, max_iter=1, return_plan=True)
    return result.distance + result.plan.sum((1, 2)) + result.marginal_error + result.iterations


def ragged_images():
    return [torch.randint(0, 256, (3, 33, 35, 3), dtype=torch.uint8)]


# Each kernel that these launch has work for three blocks or more.
LONGER_THAN_A_GRID = {
    "deform_attn": (half_attention, lambda: attention_inputs(60)),
    "sinkhorn": (
        transport_plan,
        lambda: [torch.rand(3, 171), torch.rand(3, 5), torch.rand(171, 5)],
    ),
    "normalize_packs": (lambda x: km.normalize(x, MEAN, STD), lambda: images(41)),
    "normalize_elements": (
        lambda x: km.normalize(x, [0.5] * 65, 0.25),
        lambda: [torch.rand(65, 3, 3)],
    ),
    "normalize_uint8_packs": (lambda x: km.normalize_uint8(x, MEAN, STD), lambda: pixels(110)),
    "normalize_uint8_parts": (lambda x: km.normalize_uint8(x, MEAN, STD), ragged_images),
    "normalize_uint8_pixels": (
        lambda x: km.normalize_uint8(x[:, 1:], MEAN, STD),
        lambda: pixels(40),
    ),
}


@pytest.mark.quick
@needs_gpu
@pytest.mark.parametrize("name", LONGER_THAN_A_GRID)
def test_kernels_stride_over_what_a_grid_leaves(name):
    function, make_inputs = LONGER_THAN_A_GRID[name]
    inputs = [t.cuda() for t in make_inputs()]
    usual = torch.ops.km_kernels._limit_grid(2)
    try:
        # This comes first, so that no memory that it skips can hold the right results already.
        actual = forward_and_backward(function, inputs)
    finally:
        torch.ops.km_kernels._limit_grid(usual)
    assert_same(actual, forward_and_backward(function, inputs))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@every_call
def test_runs_on_the_device_of_its_inputs(function, make_inputs):
    inputs = make_inputs(2)
    results = [forward_and_backward(function, [t.to(f"cuda:{i}") for t in inputs]) for i in (0, 1)]
    assert_same(*results)
    assert results[1][0].device.index == 1
    assert torch.cuda.current_device() == 0


@pytest.mark.quick
@needs_gpu
def test_mixed_devices_are_named():
    source, target, cost = transport_inputs(2)
    with pytest.raises(ValueError, match="cost must be on cuda:0, not cpu"):
        km.sinkhorn(source.cuda(), target.cuda(), cost)
    with pytest.raises(ValueError, match="target must be on cpu, not cuda:0"):
        km.sinkhorn(source, target.cuda(), cost)


@needs_large_gpu
def test_normalize_indexes_past_32_bits():
    pixels = torch.randint(0, 256, (1400, 1024, 1024, 3), dtype=torch.uint8, device="cuda")
    assert pixels.numel() > 2**32
    last = km.normalize_uint8(pixels[-1], MEAN, STD, torch.float16)
    output = km.normalize_uint8(pixels, MEAN, STD, torch.float16)
    assert_same(output[-1], last)
    assert_same(km.normalize(output, MEAN, STD, inplace=True)[-1], km.normalize(last, MEAN, STD))


@needs_large_gpu
def test_deform_attn_indexes_past_32_bits():
    value, shapes, starts, locations, weights = (t.cuda() for t in attention_inputs(1))
    small = [value.half(), shapes, starts, locations, weights]
    skipped = 2**31 // 10 + 1
    large = torch.zeros(1, skipped + 16, 2, 5, dtype=torch.float16, device="cuda")
    large[:, skipped:] = value
    actual = forward_and_backward(km.deform_attn, [large, shapes, starts + skipped, *small[3:]])
    actual[1] = actual[1][:, skipped:]
    assert_same(actual, forward_and_backward(km.deform_attn, small))


@needs_large_gpu
def test_sinkhorn_indexes_past_32_bits():
    source, target = torch.rand(2, 2050, 1024, device="cuda")
    solver = km.Sinkhorn(torch.rand(1024, 1024, device="cuda"), max_iter=2)
    plan = solver.solve(source, target, return_plan=True).plan
    assert plan.numel() > 2**31
    # A batch's size decides the order of its sums, so the last pairs go first in one of that size.
    plan = plan[-8:].clone()
    moved = solver.solve(source.roll(8, 0), target.roll(8, 0), return_plan=True).plan
    assert_same(plan, moved[:8])
