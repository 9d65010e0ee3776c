"""Operators give on `cuda` what they give on the CPU, and refuse what a card refuses."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close


def sample(*shape, device="cuda"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1)).to(device)


def assigned(x, index, value):
    x[index] = value
    return x


def with_foreach(x):
    tensors = [x, x.half(), x.cpu().clone()]
    torch._foreach_mul_(tensors, 2)
    return torch._foreach_add(tensors, tensors)


EXPRESSIONS = {
    "numbers": lambda x: (x + 2, 2 - x, x % 0.3, x.long() & 3, 2**x, x.byte() ^ 255, x.int() / 2),
    "cpu scalar": lambda x: (x * torch.tensor(3.0), torch.tensor(3.0) - x),
    "in place on a view": lambda x: (x[1:, ::2].mul_(3), x),
    "out, empty": lambda x: torch.add(x, x, out=x.new_empty(0)),
    "out, the input": lambda x: torch.exp(x, out=x),
    "out, grows in its storage": lambda x: torch.sum(x, 0, out=x.new_empty(9).resize_(0)),
    "out, outgrows its storage": lambda x: torch.cat([x, x], out=x.new_empty(2).resize_(0)),
    "out, two": lambda x: tuple(torch.sort(x, out=(x.new_empty(0), x.new_empty(0).long()))),
    "resize keeps": lambda x: x.resize_(100)[:24],
    "no elements": lambda x: (x[:0] + 1, x[:0].sum(), x[:, :0] @ x[:0]),
    "channels last": lambda x: x.view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last) * 2,
    "conjugate": lambda x: torch.complex(x, x).mH @ torch.complex(x, 2 * x),
    "negative": lambda x: torch.complex(x, x).conj().imag.clone(),
    "indices": lambda x: (x[x > 0], x[[0, 2]], x[torch.tensor([1])], x.nonzero()),
    "assignment": lambda x: assigned(assigned(assigned(x, x > 0, 7), 0, 1.5), 1, torch.ones(6)),
    "factories": lambda x: (
        torch.arange(5, device=x.device),
        torch.eye(3, device=x.device),
        torch.linspace(0, 1, 4, device=x.device),
        torch.tril_indices(3, 3, device=x.device),
        torch.full_like(x, 2),
    ),
    "copies": lambda x: (
        torch.empty(6, 4, dtype=torch.float64).copy_(x.T),
        x.new_empty(3, 6).copy_(torch.arange(6)),
        torch.empty(2).fill_(x[0, 0]),
        x.T.contiguous().half(),
    ),
    "foreach": with_foreach,
    "linalg": lambda x: (torch.linalg.inv(x @ x.T), torch.linalg.svdvals(x)),
    "fft": lambda x: torch.fft.rfft2(x),
    "coo": lambda x: (
        x.relu().to_sparse() @ x.T,
        (x.to_sparse() * 2).add_(x.to_sparse()).to_dense(),
    ),
    "coo, grows": lambda x: x.relu().to_sparse().add_((-x).relu().to_sparse()).coalesce().values(),
    "csr": lambda x: (x.relu().to_sparse_csr() @ x.T, x.to_sparse_csr().to_dense()),
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_agrees_with_the_cpu(name):
    found, expected = (EXPRESSIONS[name](sample(4, 6, device=d)) for d in ("cuda", "cpu"))
    assert_close(found, expected, check_device=False, check_stride=True)
    assert (found[0] if isinstance(found, (tuple, list)) else found).is_cuda == (name != "copies")


def test_kernels_and_operators_share_memory(double):
    x = sample(5, 8).abs()
    assert_close(double(x[1:] + 1).sum(0), (2 * x[1:] + 2).sum(0))
    assert_close(double(torch.empty_like(x).fill_(2)), torch.full_like(x, 4))
    assert_close(double(torch.exp(x, out=x.new_empty(0))), 2 * x.exp())


def test_empty_is_unwritten(double, logged):
    x = torch.empty(8, device="cuda")
    x[:4] = 1
    double(x[:4])
    assert not logged("fault")
    double(x)
    assert logged("fault")


def test_overlap_is_refused():
    x = sample(8)
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[1:].add_(x[:-1])


def test_values_reach_the_host():
    x = torch.tensor([1.5, 2], device="cuda")
    assert (x[0].item(), x.tolist(), bool(x[1])) == (1.5, [1.5, 2], True)
    assert repr(x) == "tensor([1.5000, 2.0000], device='cuda:0')"
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    loaded = torch.load(file, weights_only=True)
    for same in (loaded, pickle.loads(pickle.dumps(x)), copy.deepcopy(x), torch.from_dlpack(x)):
        assert_close(same, x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_once(dtype):
    x = sample(8, 300).to(dtype)
    for function in (lambda x: x @ x.T, lambda x: x * 0.1, lambda x: F.layer_norm(x, [300])):
        assert_close(function(x), function(x.float()).to(dtype), rtol=0, atol=0)
    for function in (torch.erf, lambda x: x.softmax(1), lambda x: F.avg_pool1d(x, 2)):
        assert_close(function(x), function(x.float()).to(dtype))
    assert_close(x.softmax(1, dtype=torch.float32), x.float().softmax(1))
    assert_close(x.clone().addmm_(x[:, :8], x), torch.addmm(x, x[:, :8], x))


MIXED = {
    "add": lambda x: x + x.cpu(),
    "a CUDA scalar": lambda x: x.cpu() + x[0, 0],
    "into a CPU scalar": lambda x: torch.tensor(1.0).add_(x[0, 0]),
    "out": lambda x: torch.neg(x, out=x.cpu()),
    "matmul": lambda x: x @ x.cpu().T,
    "cat": lambda x: torch.cat([x, x.cpu()]),
    "gather": lambda x: x.gather(0, torch.zeros(1, 1, dtype=torch.long)),
    "a scalar index of index_select": lambda x: x.index_select(0, torch.tensor(0)),
    "convolution": lambda x: F.conv1d(x, torch.ones(1, 4, 1)),
    "foreach": lambda x: torch._foreach_add([x], [x.cpu()]),
}


@pytest.mark.parametrize("name", MIXED)
def test_devices_do_not_mix(name):
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        MIXED[name](sample(4, 6))


def test_other_refusals_of_a_card():
    x = sample(4, 4)
    with pytest.raises(RuntimeError, match="indices should be either on cpu"):
        x.cpu()[torch.tensor([0], device="cuda")]
    with pytest.raises(RuntimeError, match="\"addmm_cuda\" not implemented for 'Long'"):
        x.long() @ x.long()
    with pytest.raises(RuntimeError, match="Half"):
        torch.linalg.inv(x.half())
    with pytest.raises(RuntimeError, match=r"same dtype|expected scalar type"):
        x.half() @ x
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        x.numpy()
