import ctypes
import os
import signal
import time

import pytest


def test_assertion():
    assert 1 + 1 == 3


def test_crash():
    ctypes.string_at(0)


def test_exit():
    os._exit(0)


def test_kill():
    os.kill(os.getpid(), signal.SIGKILL)


def test_hang():
    time.sleep(600)


def test_subtests(subtests):
    for number in [1, 2]:
        with subtests.test(number=number):
            assert number == 2


@pytest.fixture
def untidy():
    yield
    raise OSError("in teardown")


def test_teardown(untidy):
    pass


@pytest.mark.xfail(strict=True)
def test_unexpected_pass():
    pass


def test_last():
    pass
