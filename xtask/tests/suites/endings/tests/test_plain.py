import os
import subprocess
import sys
import unittest

import answer
import pytest
import six
import toml


def test_the_module_is_the_one_that_was_built():
    assert os.path.dirname(answer.__file__) == os.path.abspath("answer")
    assert answer.ANSWER == 42


def test_the_requirements_are_there():
    assert six.PY3
    assert toml.loads("a = 1") == {"a": 1}


@pytest.mark.parametrize("text", ["a::b\t<c> é"])
def test_an_odd_name(text):
    assert text


def test_a_compile_that_is_meant_to_fail(tmp_path):
    (tmp_path / "bad.c").write_text("int main( {")
    assert subprocess.run(["gcc", "-c", "bad.c"], cwd=tmp_path).returncode == 1


def test_a_pytest_within(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1


@pytest.mark.xfail(reason="it is known")
def test_an_expected_failure():
    raise ValueError


def test_with_triton():
    import triton  # noqa: F401


class TestOfUnittest(unittest.TestCase):
    def test_a_skipped_subtest(self):
        with self.subTest("first"):
            self.skipTest("not this one")
