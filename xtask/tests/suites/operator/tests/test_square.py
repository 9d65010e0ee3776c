import pytest
import torch
from squares import square


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_square():
    x = torch.randn(10, 10, device="cuda")
    torch.testing.assert_close(square(x), x * x)
