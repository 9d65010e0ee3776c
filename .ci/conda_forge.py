"""Installs conda-forge's packages with no conda at hand: conda_forge.py FOLDER SPEC..."""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(folder: Path, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(Path(sys.argv[1]), sys.argv[2:]))
# The work is done, and rattler's threads can crash an interpreter that is shutting down:
# PyO3/pyo3-async-runtimes, issue 40.
os._exit(0)
