"""Captures the builds that a recipe's script starts through pip, build or setup.py.

This file is installed as `sitecustomize.py` in the host prefix, so it sees every start of that
Python. In the folder that KERNEL_MATRIX_RECORDS names, it leaves `N.json` from capture.py for each
build, `built` once one has been captured, and a line in `gaps` for whatever it cannot follow.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

# Set for all that setup.py itself starts.
NESTED = "KERNEL_MATRIX_CAPTURING"
BUILD_COMMANDS = re.compile(r"build|build_ext|install|develop|bdist\w*")
# Options of setup.py's commands that change neither what is compiled nor how.
HARMLESS = re.compile(
    r"-[vqfi]+|-[dj]\w*|--(verbose|quiet|force|inplace|parallel|dist-dir|prefix|root|record"
    r"|optimize|skip-build|single-version-externally-managed|old-and-unmanageable)(=.*)?"
)
PIP_OPTIONS_WITH_VALUES = (
    "-w --wheel-dir --prefix -t --target --root -f --find-links -i --index-url -c --constraint "
    "--log --cache-dir --no-binary --only-binary --python"
)
PIP_SETTINGS = "-C --config-settings --global-option --build-option --install-option"


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def gap(self, text: str) -> None:
        print(text, file=sys.stderr)
        with (self.folder / "gaps").open("a") as gaps:
            print(text, file=gaps)

    def unfollowed(self, options: list[str]) -> None:
        if options:
            self.gap(f"these options of the build were not followed: {' '.join(options)}")

    def project(self, project: Path) -> int:
        """Captures the build of a folder, as a front end would start it."""
        pyproject, setup = project / "pyproject.toml", project / "setup.py"
        if not pyproject.is_file() and not setup.is_file():
            self.gap(f"it installs {project}, which is not a folder with a Python project")
            return 1
        text = pyproject.read_text(errors="replace") if pyproject.is_file() else ""
        backend = re.search(r"""^\s*build-backend\s*=\s*["']([^"']+)""", text, re.MULTILINE)
        if backend and not backend[1].startswith("setuptools."):
            self.gap(f"it builds with {backend[1]}, and only setuptools is followed")
            return 1
        if setup.is_file():
            return self.capture(project, "setup.py")
        implied = self.folder / "setup.py"
        implied.write_text("import setuptools\nsetuptools.setup()\n")
        return self.capture(project, str(implied))

    def capture(self, project: Path, setup: str) -> int:
        environment = {**os.environ, NESTED: "1"}
        environment.update(json.loads(os.environ["KERNEL_MATRIX_OVERRIDES"]))
        number = len(list(self.folder.glob("*.json")))
        result = self.folder / f"{number:03}.json"
        # Empty until capture.py has ended, so that a crash does not pass for no build.
        result.touch()
        command = [sys.executable, self.folder.with_name("capture.py"), result]
        command += [self.folder.with_name("out") / str(number), setup]
        if subprocess.call(list(map(str, command)), cwd=project, env=environment):
            return 1
        if not result.stat().st_size or json.loads(result.read_text())["failure"]:
            return 1
        (self.folder / "built").touch()
        return 0

    def pip(self, arguments: list[str]) -> int | None:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument(*PIP_OPTIONS_WITH_VALUES.split(), dest="ignored")
        parser.add_argument(*PIP_SETTINGS.split(), dest="settings", action="append", default=[])
        known, rest = parser.parse_known_args(arguments)
        command, *targets = [word for word in rest if not word.startswith("-")] or [""]
        if command not in ("install", "wheel"):
            return None
        self.unfollowed(known.settings)
        # A wheel is the result of an earlier build, which was captured and so made none.
        projects = [re.sub(r"\[.*\]$", "", name) for name in targets if not name.endswith(".whl")]
        built_earlier = "--no-index" in rest and (self.folder / "built").exists()
        projects = [name for name in projects if Path(name).is_dir() or not built_earlier]
        return max((self.project(Path(name)) for name in projects), default=0)

    def build(self, arguments: list[str]) -> int:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("-o", "--outdir", "--installer", dest="ignored")
        parser.add_argument("-C", "--config-setting", dest="settings", action="append", default=[])
        known, rest = parser.parse_known_args(arguments)
        self.unfollowed(known.settings)
        return self.project(Path(next((w for w in rest if not w.startswith("-")), ".")))

    def setup(self, script: str, arguments: list[str]) -> int | None:
        if not any(BUILD_COMMANDS.fullmatch(word) for word in arguments):
            return None
        self.unfollowed([w for w in arguments if w.startswith("-") and not HARMLESS.fullmatch(w)])
        return self.capture(Path.cwd(), script)


def intercept(records: Records) -> int | None:
    """Does the work of this process and gives its exit code, if it is one that builds."""
    program, *arguments = sys.argv
    if program == "-m":
        module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        if module == "pip":
            return records.pip(arguments)
        if module == "build":
            return records.build(arguments)
        return 0 if module == "installer" else None
    return records.setup(program, arguments) if Path(program).name == "setup.py" else None


def main() -> None:
    # This is a virtual environment, and builds must take it for the Python installed in $PREFIX.
    sys.base_exec_prefix = sys.exec_prefix
    sysconfig.get_config_vars()["prefix"] = sys.prefix
    if NESTED in os.environ or "KERNEL_MATRIX_RECORDS" not in os.environ:
        return
    records = Records(Path(os.environ["KERNEL_MATRIX_RECORDS"]))
    try:
        code = intercept(records)
    except BaseException as error:
        records.gap(f"`{' '.join(sys.orig_argv[1:])}` could not be followed: {error!r}")
        code = 1
    if code is not None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


main()
