import ctypes

import pytest
import torch


@pytest.fixture
def double():
    """The subject's kernel, which doubles positive numbers."""
    import doubling

    launch = ctypes.CDLL(doubling.__file__).launch
    launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]

    def run(x, stream=None):
        y = torch.empty_like(x)
        launch(
            x.data_ptr(),
            y.data_ptr(),
            x.numel(),
            (stream or torch.cuda.current_stream()).cuda_stream,
        )
        return y

    return run


@pytest.fixture
def logged(tmp_path, monkeypatch):
    """Takes the emulated GPU's log from the harness, for a test that is meant to fill it. Gives a
    function for the messages of one kind."""
    log = tmp_path / "log"
    log.touch()
    monkeypatch.setenv("KERNEL_MATRIX_GPU_LOG", str(log))

    def messages(kind):
        lines = [line.split("\t") for line in log.read_text().splitlines()]
        return [fields[1] for fields in lines if fields[0] == kind]

    yield messages
    ctypes.CDLL("libkernel_matrix_gpu.so").km_reset()
