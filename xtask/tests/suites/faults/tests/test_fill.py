import ctypes
import os

import pytest

fill = ctypes.CDLL("./libfill.so").fill


def lack():
    ctypes.CDLL("libkernel_matrix_gpu.so").km_not_emulated(b"a call of cuBLAS")


def test_overrun():
    fill(4, 5)


def test_after_a_fault():
    fill(4, 4)
    fill(4, 4)


def test_caught_lack():
    lack()


def test_skip_after_a_lack():
    lack()
    pytest.skip("no cuBLAS")


@pytest.fixture(scope="module")
def handle():
    lack()
    raise RuntimeError("no handle")


def test_first_with_the_fixture(handle):
    pass


def test_second_with_the_fixture(handle):
    pass


def test_without_the_fixture():
    pass


def test_overrun_with_no_variables(monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name, raising=False)
    fill(4, 5)
    monkeypatch.undo()
