import os

import pytest
import torch

# POT starts every array library that it finds, and JAX then takes most of the GPU's memory.
for backend in "JAX", "CUPY", "TENSORFLOW":
    os.environ[f"POT_BACKEND_DISABLE_{backend}"] = "1"

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
