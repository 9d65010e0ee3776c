"""Runs pip, and stops it before it would build anything.

`--only-binary` does not cover a requirement that is named by a path or an address. pip would run
its setup.py, and with the user's environment, which pip needs for its settings.
"""

import runpy
import sys
from typing import Any


def refuse_builds(event: str, details: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen" and details[0] == sys.executable:
        sys.exit("a requirement would have to be built, and only wheels are taken")


sys.addaudithook(refuse_builds)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
