"""Runs a script, and writes down what it looked at outside some folders.

Usage: watch.py OUT.json FOLDERS_AS_JSON SCRIPT.py ARGUMENT...

In OUT.json, `looks` has the paths, each with whether it was listed as a folder. It is null if the
script did something whose inputs cannot be told: it ran another program, or used the network.
`absent` has every path that it looked for, as it wrote it, and that is not there. `listed` has
every folder that it listed.
"""

import functools
import json
import os
import re
import runpy
import sys
from collections.abc import Callable
from typing import Any

# Programs that only say something about the toolchains.
PROBES = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|nvcc|hipcc|ninja|which|true|uname)")
OPAQUE = ("os.system", "os.exec", "os.spawn", "os.fork", "socket.", "sqlite3.")


class Watch:
    def __init__(self, folders: list[str]) -> None:
        self.folders = [os.path.join(folder, "") for folder in folders]
        self.paths: dict[str, bool] = {}
        self.asked: set[str] = set()
        self.listed: set[str] = set()
        self.is_whole = True

    def is_inside(self, path: str) -> bool:
        return os.path.join(path, "").startswith(tuple(self.folders))

    def note(self, name: object, listed: bool = False) -> None:
        if not isinstance(name, str | bytes | os.PathLike):
            return
        self.asked.add(os.path.join(os.getcwd(), os.fsdecode(name)))
        path = os.path.abspath(os.fsdecode(name))
        if listed:
            self.listed.add(path)
        is_above = any(folder.startswith(os.path.join(path, "")) for folder in self.folders)
        if not self.is_inside(path) and (listed or not is_above):
            self.paths[path] = listed or self.paths.get(path, False)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self.note(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self.note(arguments[0] or ".", listed=True)
        elif event in ("subprocess.Popen", "os.posix_spawn"):
            self.start(os.fsdecode(arguments[0]), [os.fsdecode(word) for word in arguments[1][1:]])
        elif event == "os.symlink":
            self.is_whole &= not os.path.isabs(arguments[0])
        elif event.startswith(OPAQUE) or (event == "ctypes.dlopen" and arguments[0]):
            self.is_whole = False

    def start(self, program: str, words: list[str]) -> None:
        compiles = any(re.search(r"^-[coE]?$|/|native", word) for word in words)
        is_which = os.path.basename(program) == "which"
        self.is_whole &= bool(PROBES.fullmatch(os.path.basename(program)))
        self.is_whole &= is_which or not compiles
        for name in [program, *words] if is_which else [program]:
            for folder in os.get_exec_path():
                self.note(os.path.join(folder, name))

    def noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def noted(path: object, *arguments: Any, **options: Any) -> Any:
            self.note(path)
            return function(path, *arguments, **options)

        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in supported:
                supported.add(noted)
        return noted


def is_text(path: str) -> bool:
    return not re.search("[\ud800-\udfff]", path)


def main() -> None:
    out, watch = sys.argv[1], Watch(json.loads(sys.argv[2]))
    # Otherwise each import would list this file's folder.
    sys.path[0] = os.devnull
    sys.addaudithook(watch.audit)
    # These raise no audit event.
    for name in ("stat", "lstat", "access", "readlink"):
        setattr(os, name, watch.noting(getattr(os, name)))
    sys.argv = sys.argv[3:]
    runpy.run_path(sys.argv[0], run_name="__main__")
    for folder in sys.path:
        watch.note(folder)
    is_whole = watch.is_whole and all(map(is_text, watch.paths))
    looks = dict(watch.paths) if is_whole else None
    absent = [path for path in sorted(watch.asked) if is_text(path) and not os.path.exists(path)]
    listed = sorted(filter(is_text, watch.listed))
    with open(out, "w") as file:
        json.dump({"looks": looks, "absent": absent, "listed": listed}, file)


if __name__ == "__main__":
    main()
