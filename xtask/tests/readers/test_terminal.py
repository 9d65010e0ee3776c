import contextlib
import os
import pty
import re
import subprocess

import pytest
from runs import ENVIRONMENT, PROGRAM

COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def command(tmp_path):
    (tmp_path / "kernel-matrix.toml").write_text("[[target]]\nname = 'k'\nsources = ['k.cu']")
    (tmp_path / "k.cu").write_text("#error \x1b[31mred")
    cells = ["--cuda", "12.9,13.0", "--gcc", "13"]
    return [PROGRAM, "matrix", tmp_path, *cells, "--out", tmp_path / "kernel-matrix-out"]


def on_a_terminal(command, no_color):
    ours, theirs = pty.openpty()
    environment = {**ENVIRONMENT, "TERM": "xterm", "NO_COLOR": no_color}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 65536):
                shown += piece
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_live_bar_and_colour(command):
    shown = on_a_terminal(command, no_color="")
    assert re.search(r"/2 cells in \d+s", shown)
    assert "\x1b[1;31mFAIL:compile\x1b[0m" in shown
    assert "\x1b[31m" not in shown


def test_no_color_is_honoured(command):
    shown = on_a_terminal(command, no_color="1")
    assert "FAIL:compile" in shown
    assert not COLOUR.search(shown)


def test_a_pipe_gets_plain_lines_with_an_estimate(command):
    done = subprocess.run(command, capture_output=True, env=ENVIRONMENT)
    assert not set(done.stdout + done.stderr) & set(b"\x1b\r")
    assert re.search(rb"^\[1/2\] FAIL:compile .*, about \d+ \w+ left$", done.stderr, re.MULTILINE)
    assert done.stdout.splitlines()[-1].startswith(b"next: kernel-matrix blame ")
