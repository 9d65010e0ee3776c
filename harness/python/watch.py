"""Writes down what a Python of a build looked at. A cell's environment imports it at start-up.

It changes only how a download that is not allowed fails. Beside it, `settings.json` names the
cell's folders, and `seen/` gets one file a process, which stays empty unless that ends in order.
`hipified.jsonl` gets the files that hipify wrote, before any compiler is started on them.
"""

from __future__ import annotations

import atexit
import functools
import json
import os
import re
import sys
from typing import Any, Callable  # noqa: UP035

HERE = os.path.dirname(__file__)
# Programs that read only what their arguments name, or whose reads the harness sees otherwise.
TRANSPARENT = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|nvcc|hipcc|ar|ranlib|strip)|python[\d.]*")
QUERIES = ("which", "true", "uname", "ldconfig")
OPAQUE = ("os.system", "os.exec", "os.spawn", "os.fork", "socket.connect", "sqlite3.")


class Noting:
    """A function of `os` that first notes its path. Like the original, it never becomes a method,
    on which pathlib relies up to Python 3.10."""

    def __init__(self, function: Callable[..., Any], note: Callable[[object], None]) -> None:
        self.function, self.note = function, note
        functools.update_wrapper(self, function)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in supported:
                supported.add(self)

    def __call__(self, path: object, *arguments: Any, **options: Any) -> Any:
        self.note(path)
        return self.function(path, *arguments, **options)


class Watch:
    def __init__(self, subject: str, cell: str, toolchains: list[str], network: bool) -> None:
        self.network = network
        self.subject, self.cell = os.path.join(subject, ""), os.path.join(cell, "")
        self.toolchains = tuple(os.path.join(folder, "") for folder in toolchains)
        # Paths outside the cell and the toolchains, each with whether it was listed as a folder.
        self.external: dict[str, bool] = {}
        self.asked: set[str] = set()
        self.listed: set[str] = set()
        self.is_whole = True
        self.unset: set[str] = set()
        self.exit_codes: set[int] = set()
        self.stopped: set[int] = set()
        self.hipified: dict[str, str] = {}

    def note(self, name: object, listed: bool = False) -> None:
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        path = os.fsdecode(name)
        if path.startswith((*self.toolchains, "/proc/", "/sys/", "/dev/")):
            return
        self.asked.add(os.path.join(os.getcwd(), path))
        path = os.path.abspath(path)
        # No key describes the commits and tags of the copy's repository.
        if path.startswith(self.cell) and ".git" in path[len(self.cell) :].split("/"):
            self.is_whole = False
        if listed:
            self.listed.add(path)
        folders, folder = (self.cell, *self.toolchains), os.path.join(path, "")
        is_above = any(known.startswith(folder) for known in folders)
        if not folder.startswith(folders) and (listed or not is_above):
            self.external[path] = listed or self.external.get(path, False)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "ctypes.dlopen"):
            self.note(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self.note(arguments[0] or ".", listed=True)
        elif event in ("subprocess.Popen", "os.posix_spawn"):
            self.start(os.fsdecode(arguments[0]), [os.fsdecode(word) for word in arguments[1][1:]])
        elif event == "os.symlink":
            self.is_whole &= not os.path.isabs(arguments[0])
        elif event in ("os.kill", "os.killpg") and arguments[1]:
            self.stopped.add(abs(arguments[0]))
        elif event == "urllib.Request" and not self.network:
            refuse_download(arguments[0])
        elif event.startswith(OPAQUE):
            self.is_whole = False

    def start(self, program: str, words: list[str]) -> None:
        self.write_hipified()
        name = os.path.basename(program)
        if name == "ninja":
            # The only rules that PyTorch writes for it run compilers.
            self.is_whole &= "torch.utils.cpp_extension" in sys.modules
        elif name not in QUERIES:
            is_cells = program == name or program.startswith((self.cell, *self.toolchains))
            is_subjects = program.startswith(self.subject)
            self.is_whole &= bool(TRANSPARENT.fullmatch(name)) and is_cells and not is_subjects
        for wanted in [program, *words] if name == "which" else [program]:
            for folder in os.get_exec_path():
                self.note(os.path.join(folder, wanted))
        for word in words:
            if word.startswith(("/", "../")):
                self.note(word)

    def note_paths(self) -> None:
        """These raise no audit event."""
        for name in ("stat", "lstat", "access", "readlink"):
            setattr(os, name, Noting(getattr(os, name), self.note))

    def note_variables(self) -> None:
        """Notes those that the subject's own code asks for, and that are not set."""
        environ: Any = type(os.environ)
        look_up = environ.__getitem__

        def noted(mapping: object, name: object) -> object:
            try:
                return look_up(mapping, name)
            except KeyError:
                frame: Any = sys._getframe(1)
                while frame.f_globals.get("__name__") in ("os", "collections.abc") and frame.f_back:
                    frame = frame.f_back
                # setuptools runs setup.py as a string, so its code names no file.
                file = frame.f_globals.get("__file__")
                is_own = isinstance(file, str) and os.path.abspath(file).startswith(self.subject)
                if is_own and isinstance(name, str):
                    self.unset.add(name)
                raise

        environ.__getitem__ = noted

    def note_children(self) -> None:
        """Notes how each child ends, of which a build may tell in any words or none."""
        import subprocess

        popen: Any = subprocess.Popen
        handle, waitpid, system = popen._handle_exitstatus, os.waitpid, os.system

        def note(pid: int, status: int) -> None:
            if pid not in self.stopped and os.WIFSIGNALED(status):
                self.exit_codes.add(-os.WTERMSIG(status))
            elif pid not in self.stopped and os.WIFEXITED(status):
                self.exit_codes.add(os.WEXITSTATUS(status))

        def noted_handle(process: Any, status: int, *rest: Any, **options: Any) -> None:
            note(process.pid, status)
            handle(process, status, *rest, **options)

        def noted_waitpid(pid: int, options: int) -> tuple[int, int]:
            ended = waitpid(pid, options)
            note(*ended)
            return ended

        def noted_system(command: Any) -> int:
            status = system(command)
            note(0, status)
            return status

        popen._handle_exitstatus = noted_handle
        vars(os).update(waitpid=noted_waitpid, system=noted_system)

    def write_hipified(self) -> None:
        hipify = sys.modules.get("torch.utils.hipify.hipify_python")
        hipified = {
            result.hipified_path: original
            for original, result in list(getattr(hipify, "HIPIFY_FINAL_RESULT", {}).items())
            if result.hipified_path not in (None, original) and is_text(original)
        }
        if hipified != self.hipified:
            self.hipified = hipified
            with open(os.path.join(HERE, "hipified.jsonl"), "ab", buffering=0) as file:
                file.write(f"{json.dumps(hipified)}\n".encode())

    def write(self, out: str, pid: int) -> None:
        if os.getpid() != pid:
            return
        self.write_hipified()
        for folder in sys.path:
            self.note(folder or ".")
        external, asked, listed = dict(self.external), sorted(self.asked), sorted(self.listed)
        setuptools = getattr(sys.modules.get("setuptools"), "__version__", "")
        seen = {
            "external": {path: is_listed for path, is_listed in external.items() if is_text(path)},
            "is_whole": self.is_whole and all(map(is_text, external)),
            "absent": [path for path in asked if is_text(path) and not os.path.exists(path)],
            "listed": list(filter(is_text, listed)),
            "unset": sorted(filter(is_text, self.unset)),
            "setuptools": ".".join(re.findall(r"\d+", setuptools)[:3]),
            "exit_codes": sorted(self.exit_codes),
        }
        with open(out, "w") as file:
            json.dump(seen, file)


def refuse_download(url: str) -> None:
    """A script that looks for a ready-made wheel may compile only after an error of HTTP."""
    if url.startswith(("http:", "https:")):
        from email.message import Message
        from urllib.error import HTTPError

        raise HTTPError(url, 403, "the cell refuses downloads", Message(), None)


def is_text(path: str) -> bool:
    return not re.search("[\ud800-\udfff]", path)


def begin(watch: Watch) -> None:
    out = os.path.join(HERE, "seen", os.urandom(8).hex())
    open(out, "w").close()
    atexit.register(watch.write, out, os.getpid())


def fork() -> int:
    """As `os.fork`, for a caller whose child runs its exit functions, and so can be watched too."""
    if not WATCH:
        return os.fork()
    is_whole = WATCH.is_whole
    pid = os.fork()
    WATCH.is_whole = is_whole
    if pid == 0:
        begin(WATCH)
    return pid


def main() -> Watch | None:
    # The harness sets this for pip, whose children are watched all the same.
    if os.environ.pop("KERNEL_MATRIX_UNWATCHED", None):
        return None
    with open(os.path.join(HERE, "settings.json")) as file:
        watch = Watch(**json.load(file))
    begin(watch)
    watch.note_children()
    watch.note_variables()
    watch.note_paths()
    sys.addaudithook(watch.audit)
    return watch


WATCH = main()
