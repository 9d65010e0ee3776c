"""Runs a setup.py, and writes down the commands that would build its extensions.

Usage: capture.py OUT.json BUILD_FOLDER SETUP.py

Everything runs for real, compiler probes too, except the commands that setuptools or ninja start
to make an extension's objects and library. Those are recorded, and leave an empty file.
"""

import importlib
import json
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
import traceback
from concurrent.futures import BrokenExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".hip", ".s", ".S"}
# What Python says when it is refused a thread or a lock, and the signals that end a child unasked.
REFUSED = re.compile(r"can't start new thread|can(not|'t) allocate (read )?lock")
FAULTS = (signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)


@dataclass
class Step:
    command: str
    cwd: str
    env: dict[str, str]
    source: str | None
    output: str


@dataclass
class Artifact:
    name: str
    steps: list[Step] = field(default_factory=list)


@dataclass
class Failure:
    """`ours` tells a gap in this machine or in the stand-in from a fault of the subject."""

    message: str
    ours: bool
    file: str | None
    line: int | None


@dataclass
class Capture:
    artifacts: list[Artifact] = field(default_factory=list)
    hipified: dict[str, str] = field(default_factory=dict)
    failure: Failure | None = None


class Recorder:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.capture = Capture()
        self.current: Artifact | None = None

    def install(self) -> None:
        # setuptools supplies the distutils below. It must not fetch a project's setup_requires.
        vars(importlib.import_module("setuptools"))["_install_setup_requires"] = lambda _: None
        build_ext = importlib.import_module("distutils.command.build_ext").build_ext
        build_extension = build_ext.build_extension
        popen: Any = subprocess.Popen
        start = popen.__init__

        def recorded_build(command: Any, extension: Any) -> None:
            # Extensions may share a source under different flags, so each gets its own objects.
            shared = command.build_temp
            command.build_temp = str(self.build / "objects" / str(len(self.capture.artifacts)))
            command.force = True
            self.current = Artifact(extension.name)
            self.capture.artifacts.append(self.current)
            try:
                build_extension(command, extension)
            finally:
                self.current, command.build_temp = None, shared

        def recorded_start(process: Any, args: Any, *rest: Any, **options: Any) -> None:
            if isinstance(args, list | tuple) and self.record(
                [os.fspath(a) for a in args], options
            ):
                args = ["true"]
            start(process, args, *rest, **options)

        build_ext.build_extension = recorded_build
        build_ext._build_extensions_parallel = build_ext._build_extensions_serial
        popen.__init__ = recorded_start

    def record(self, args: list[str], options: dict[str, Any]) -> bool:
        """Takes down a command in place of running it, if it is a part of an extension's build."""
        if self.current is None or not args:
            return False
        cwd = os.path.abspath(options.get("cwd") or ".")
        env = dict(options.get("env") or os.environ)
        if Path(args[0]).name == "ninja" and not {"--version", "-t"} & set(args):
            listing = subprocess.check_output([args[0], "-t", "compdb"], cwd=cwd)
            found = [(e["command"], e["output"]) for e in json.loads(listing) if e["command"]]
        elif "-o" in args[:-1]:
            found = [(shlex.join(args), args[args.index("-o") + 1])]
            if not Path(cwd, found[0][1]).resolve().is_relative_to(self.build):
                return False
        else:
            return False
        for command, name in found:
            output = Path(cwd, name)
            output.parent.mkdir(parents=True, exist_ok=True)
            output.touch()
            self.current.steps.append(Step(command, cwd, env, source_of(command, cwd), str(output)))
        return True

    def note_hipified_files(self) -> None:
        hipify = sys.modules.get("torch.utils.hipify.hipify_python")
        for original, result in getattr(hipify, "HIPIFY_FINAL_RESULT", {}).items():
            if result.hipified_path and result.hipified_path != original:
                self.capture.hipified[result.hipified_path] = original


class Children:
    """Notes the children that a signal ends, of which setup.py may tell in any words or none."""

    def __init__(self) -> None:
        self.codes: set[int] = set()
        self.stopped: set[int] = set()

    def install(self) -> None:
        popen: Any = subprocess.Popen
        handle, waitpid, system = popen._handle_exitstatus, os.waitpid, os.system

        def noted_handle(process: Any, status: int, *rest: Any, **options: Any) -> None:
            self.note(process.pid, status)
            handle(process, status, *rest, **options)

        def noted_waitpid(pid: int, options: int) -> tuple[int, int]:
            ended = waitpid(pid, options)
            self.note(*ended)
            return ended

        def noted_system(command: Any) -> int:
            status = system(command)
            self.note(0, status)
            return status

        popen._handle_exitstatus = noted_handle
        vars(os).update(waitpid=noted_waitpid, system=noted_system)
        sys.addaudithook(self.audit)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.kill", "os.killpg") and arguments[1]:
            self.stopped.add(abs(arguments[0]))

    def note(self, pid: int, status: int) -> None:
        if pid not in self.stopped and (os.WIFSIGNALED(status) or os.WIFEXITED(status)):
            self.codes.add(os.waitstatus_to_exitcode(status))

    def judge(self, failure: Failure | None) -> Failure | None:
        """A probe may be meant to crash, but what goes on after a kill is not the real build."""
        for fault in FAULTS if failure else [signal.SIGKILL]:
            # A shell exits with the latter.
            if self.codes & {-fault, 128 + fault}:
                after = f", and then came {failure.message}" if failure else ""
                return Failure(f"a child was ended by {fault.name}{after}", True, None, None)
        return failure


def source_of(command: str, cwd: str) -> str | None:
    """The file that a command compiles, or None if it links."""
    words = shlex.split(command)
    sources = [w for w in words if Path(w).suffix in SOURCE_SUFFIXES and not w.startswith("-")]
    if "-c" not in words or not sources:
        return None
    after = words[words.index("-c") + 1]
    return os.path.normpath(os.path.join(cwd, after if after in sources else sources[-1]))


def describe(error: BaseException, tree: Path) -> Failure:
    frames = traceback.extract_tb(error.__traceback__)
    places = [(f.filename, f.lineno) for f in frames]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    own = [
        (f, line) for f, line in places if f[0] != "<" and Path(f).resolve().is_relative_to(tree)
    ]
    file, line = own[-1] if own else (None, None)
    text = str(error)
    if len(error.args) > 1 and "%s" in str(error.args[0]):
        text = str(error.args[0]).replace("%s", "{}").format(*error.args[1:])
    if isinstance(error, IndexError) and frames[-1].name == "_get_cuda_arch_flags":
        text += "; TORCH_CUDA_ARCH_LIST is not set, and CI has no GPU to take it from"
    if bytecode := damaged_bytecode(error):
        text += f"; delete {bytecode}, which is damaged"
    message = f"{type(error).__name__}: {text.strip()}"
    return Failure(message, is_ours(error), file and os.path.abspath(file), line)


def damaged_bytecode(error: BaseException) -> str | None:
    """The cached module that Python could not read, if that is the error."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "_compile_bytecode":
            return frame.f_locals.get("bytecode_path")
    return None


def is_ours(error: BaseException | None) -> bool:
    """Whether a real machine, with a network and a whole PyTorch, might not have raised it."""
    while error is not None:
        absent_program = isinstance(error, FileNotFoundError) and os.sep not in str(error.filename)
        ran_popen = any(
            f.name == "_execute_child" for f in traceback.extract_tb(error.__traceback__)
        )
        if (
            type(error).__name__ == "NotInStandIn"
            or isinstance(
                error, ImportError | MemoryError | subprocess.SubprocessError | BrokenExecutor
            )
            or (isinstance(error, RuntimeError) and REFUSED.match(str(error)))
            or damaged_bytecode(error)
            or (isinstance(error, UnicodeEncodeError) and "surrogates" in error.reason)
            or (absent_program and ran_popen)
            or (isinstance(error, OSError) and not isinstance(error, FileNotFoundError))
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


def main() -> None:
    out, build, setup = Path(sys.argv[1]), Path(sys.argv[2]).resolve(), sys.argv[3]
    tree = Path.cwd()
    recorder = Recorder(build)
    recorder.install()
    children = Children()
    children.install()
    sys.path[0] = str(tree)
    sys.argv = [setup, "build_clib", "build_ext", f"--build-lib={build / 'lib'}"]
    try:
        runpy.run_path(setup, run_name="__main__")
    except BaseException as error:
        if not (isinstance(error, SystemExit) and not error.code):
            traceback.print_exc()
            recorder.capture.failure = describe(error, tree)
    recorder.capture.failure = children.judge(recorder.capture.failure)
    recorder.note_hipified_files()
    text = json.dumps(asdict(recorder.capture), ensure_ascii=False)
    if recorder.capture.failure is None and re.search("[\udc80-\udcff]", text):
        failure = Failure("the build names a file that is not UTF-8; rename it", True, None, None)
        text = json.dumps(asdict(Capture(failure=failure)))
    out.write_text(text, encoding="utf-8", errors="replace")


if __name__ == "__main__":
    main()
