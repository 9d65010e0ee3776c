"""Autograd, modules, mixed precision, optimizers, and the tools that test an operator."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


class Attention(nn.Linear):
    def forward(self, x):
        x = super().forward(x)[None]
        return F.scaled_dot_product_attention(x, x, x, is_causal=True)


MODULES = {
    "convolution": lambda: nn.Sequential(nn.Conv1d(4, 4, 3, groups=4), nn.ConvTranspose1d(4, 2, 2)),
    "batch norm": lambda: nn.BatchNorm1d(4),
    "rms norm": lambda: getattr(nn, "RMSNorm", nn.LayerNorm)(8),
    "lstm": lambda: nn.LSTM(8, 5, 2),
    "gru": lambda: nn.GRU(8, 5, bidirectional=True),
    "attention": lambda: Attention(8, 8),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0),
}


@pytest.mark.parametrize("name", MODULES)
def test_module_agrees_with_the_cpu(name):
    def run(module, x):
        y = module(x.requires_grad_())
        y = y[0] if isinstance(y, tuple) else y
        y.sin().sum().backward()
        return y, x.grad, [weight.grad for weight in module.parameters()], list(module.buffers())

    torch.manual_seed(0)
    module, x = MODULES[name](), torch.randn(3, 4, 8)
    with torch.backends.cudnn.flags(enabled=True):
        found = run(copy.deepcopy(module).cuda(), x.cuda())
    assert found[1].is_cuda
    assert_close(found, run(module, x), check_device=False, rtol=1e-4, atol=1e-4)


def test_a_forced_attention_kernel_is_checked_as_on_a_card():
    x = torch.randn(1, 2, 8, 16, device="cuda")
    only_flash = {"enable_math": False, "enable_mem_efficient": False}
    if hasattr(torch.backends.cuda, "enable_cudnn_sdp"):
        only_flash["enable_cudnn"] = False
    expected = F.scaled_dot_product_attention(x, x, x)
    with torch.backends.cuda.sdp_kernel(**only_flash):
        found = F.scaled_dot_product_attention(*[x.half()] * 3)
        with pytest.raises(RuntimeError, match="No available kernel"):
            F.scaled_dot_product_attention(x, x, x)
    assert_close(found.float(), expected, rtol=0, atol=1e-2)


def test_gradcheck():
    x = torch.randn(2, 3, dtype=torch.float64, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: (x @ x.T).tanh(), x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: x.softmax(1), x)
    assert_close(torch.func.vmap(torch.func.grad(lambda x: x.sin().sum()))(x), x.cos())


def test_autocast_and_scaler():
    layer, x = nn.Linear(4, 4).cuda(), torch.randn(2, 4, device="cuda")
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    scaler = torch.cuda.amp.GradScaler(init_scale=2.0**17, growth_interval=1)
    history = []
    for _ in range(4):
        before = layer.bias.clone()
        with torch.autocast("cuda"):
            y = layer(x)
            assert (y.dtype, y.softmax(1).dtype) == (torch.float16, torch.float32)
        optimizer.zero_grad()
        scaler.scale(y.float().sum() / 2).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((scaler.get_scale(), round((before - layer.bias)[0].item(), 3)))
    assert history == [(2**16, 0), (2**15, 0), (2**16, 0.1), (2**15, 0)]


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("kind", ["foreach", "fused"])
def test_optimizer(optimizer, kind):
    def train(device, **options):
        weight = torch.linspace(-1, 1, 5, device=device, requires_grad=True)
        steps = optimizer([weight], 0.1, weight_decay=0.1, amsgrad=True, **options)
        for _ in range(3):
            steps.zero_grad()
            weight.cos().sum().backward()
            steps.step()
        return weight.cpu()

    assert_close(train("cuda", **{kind: True}), train("cpu"))


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="PyTorch 2.4 brought it")
def test_opcheck(double):
    operator = torch.library.custom_op(
        "doubling::double", double, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    operator.register_fake(lambda x: torch.empty_like(x))
    operator.register_autograd(lambda _, gradient: 2 * gradient)
    x = (torch.rand(5, device="cuda") + 1).requires_grad_()
    assert set(torch.library.opcheck(operator, (x,)).values()) == {"SUCCESS"}
    operator.register_fake(lambda x: x.new_empty(1))
    with pytest.raises(Exception, match="test_faketensor failed"):
        torch.library.opcheck(operator, (x,), test_utils="test_faketensor")


def test_modes_see_only_the_operators_that_were_called():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **(kwargs or {}))

    seen = []
    with torch.device("cuda"):
        x = torch.ones(2, requires_grad=True)
        (x % 2).sum().backward()
    with Recording():
        x + x
    assert seen == ["aten.add.Tensor"]
    assert x.grad.is_cuda


def chain(x):
    return (x * 2 + 1).relu().sin()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_torchscript_does_not_fuse():
    x, scripted = torch.randn(4, device="cuda"), torch.jit.script(chain)
    for _ in range(4):
        assert_close(scripted(x), chain(x))


def test_compile_without_inductor():
    x = torch.randn(4, device="cuda")
    assert_close(torch.compile(chain, backend="aot_eager")(x), chain(x))


def test_inductor_is_not_emulated(logged):
    with pytest.raises(RuntimeError):
        torch.compile(lambda x: x.cos() + 1)(torch.ones(4, device="cuda"))
    assert logged("lack") == ["torch.compile with Inductor on CUDA tensors"]
