"""Imports a build's packages and loads its libraries, as a user would.

Its arguments are the file of a plan and the file for the results. It imports PyTorch once, and
makes each trial in a fork, which may crash. `checks/import` decides what a failure means.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import ctypes
import functools
import importlib.util
import json
import os
import re
import sys
import tempfile
import traceback
import types
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from typing import Any, Callable  # noqa: UP035

LOADS_BY_PATH = re.compile(r"load_library|CDLL|LoadLibrary|cdll")
# Importing one of these may run a program.
SCRIPT = re.compile(
    r"(^|\.)(__main__|setup|conftest|(test|example|bench(mark)?|script)s?(_\w*)?)(\.|$)"
)
MISSING_OPERATOR = re.compile(
    r"'_OpNamespace' '(\w+)' object has no|operator (\w+)::\S+ does not exist"
    r"|(?:No such operator|Could not find schema for) (\w+)::|Tried to instantiate class '(\w+)\."
)
# What Python 3.12 and 3.13 took out of the standard library, and no package is meant to supply.
REMOVED = {"asynchat", "asyncore", "audioop", "cgi", "crypt", "imghdr", "imp", "lib2to3", "pipes"}
# How many of the modules that name a library are imported for its sake.
MOST_USERS = 2


@dataclass
class Failure:
    # The exception, if there was one.
    message: str = ""
    output: str = ""
    signal: int | None = None
    # Each file of the traceback with its line, the innermost last.
    places: list[tuple[str, int]] = field(default_factory=list)
    # Whether it missed something that a library should have given it.
    blames_library: bool = False
    # Whether the package is at fault, whatever else a user's machine has.
    is_broken: bool = False


@dataclass
class Load:
    """What came of a library."""

    # None if it was loaded by its path.
    name: str | None
    failure: Failure | None = None
    # Why its success says less than it might.
    doubt: str | None = None
    # Whether the subject's own code asked for it.
    is_used: bool = False


@dataclass
class Trial:
    loads: dict[str, Load] = field(default_factory=dict)
    # The files that were in the process at its end, which includes the libraries' dependencies.
    mapped: list[str] = field(default_factory=list)
    failure: Failure | None = None


@dataclass
class Library:
    file: str
    # The name that it has by its place.
    name: str
    # What follows `PyInit_` in each such function.
    inits: list[str]
    # Whether another of the build's binaries links to it.
    is_needed: bool

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[2]


class Subject:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.cell = os.path.join(os.path.realpath(plan["cell"]), "")
        self.sources = Path(plan["sources"])
        self.site = Path(plan["site"]) if plan["site"] else None
        self.packages: list[str] = plan["packages"]
        self.libraries = [Library(**library) for library in plan["libraries"]]
        torch = importlib.import_module("torch") if plan["has_torch"] else None
        operators = torch._C._dispatch_get_all_op_names() if torch else []
        self.torch_namespaces = {name.partition("::")[0] for name in operators}

    @functools.cached_property
    def modules(self) -> dict[str, str]:
        """The text of each installed module, such as `pkg.__init__`, the shallowest first."""
        if not self.site:
            return {}
        texts = {}
        for file in sorted(self.site.rglob("*.py"), key=lambda file: (len(file.parts), file)):
            name = ".".join(file.relative_to(self.site).with_suffix("").parts)
            if name.partition(".")[0] in self.packages and not SCRIPT.search(name):
                with contextlib.suppress(OSError):
                    texts[name] = file.read_text(errors="replace")
        return texts

    def users(self, library: Library) -> list[str]:
        """The modules that name a library."""
        stem = re.escape(re.sub("^lib", "", library.stem))
        named = re.compile(rf"(import|from|['\"]).*\b(lib)?{stem}\b")
        return [name for name, text in self.modules.items() if named.search(text)]

    def loads_by_path(self) -> bool:
        return any(map(LOADS_BY_PATH.search, self.modules.values()))

    def imports(self, library: Library) -> bool:
        """Whether a statement imports it, which may be one that no trial reaches."""
        if os.path.isdir(os.path.join(os.path.dirname(library.file), library.stem)):
            return False
        users = self.users(library)
        return any(library.name in imported_names(name, self.modules[name]) for name in users)

    def blames_library(self, error: BaseException) -> bool:
        """Whether an exception tells of something that the libraries should have given."""
        text, files = str(error), [library.file for library in self.libraries]
        if isinstance(error, ModuleNotFoundError):
            return self.is_missing_extension(error.name or "")
        if found := MISSING_OPERATOR.search(text):
            namespace = next(filter(None, found.groups()))
            is_ours = bool(mapped_files(self.cell)) or any(
                namespace.encode() in Path(file).read_bytes() for file in files
            )
            return is_ours and namespace not in self.torch_namespaces
        if isinstance(error, ImportError):
            return "cannot import name" in text and os.path.realpath(error.path or "") in files
        if isinstance(error, AttributeError):
            found = re.match(r"module '([\w.]+)' has no attribute|(\S+): undefined symbol", text)
            file = found and (found[2] or getattr(sys.modules.get(found[1]), "__file__", None))
            return os.path.realpath(file or "") in files
        found = re.match(r"(/\S+): cannot open shared object file", text)
        return found is not None and os.path.realpath(found[1]).startswith(self.cell)

    def is_missing_extension(self, name: str) -> bool:
        """Whether a module that was not found is one that the build should have put there."""
        top, stem = name.partition(".")[0], name.rpartition(".")[2]
        is_built = any(stem in (library.stem, *library.inits) for library in self.libraries)
        # A library may be named after the third party's package that it wraps, as `pkg.yaml` is.
        if is_built and (top in self.packages or "_" in top):
            return True
        if not self.site or not (self.site / top / "__init__.py").exists():
            return False
        is_python = any(self.sources.rglob(f"{stem}.py")) or any(self.sources.rglob(f"{stem}/*.py"))
        return not is_python and "version" not in stem

    def is_broken(self, chain: list[BaseException]) -> bool:
        """Whether an exception, with its causes, owes nothing to what only the cell lacks."""
        error, ours = chain[0], {*self.packages, *REMOVED, *sys.modules.keys() & {"torch"}}
        missed = [one for one in chain if isinstance(one, ImportError)]
        if any(one.name and one.name.partition(".")[0] not in ours for one in missed):
            return False
        if isinstance(error, SyntaxError):
            return (error.filename or "").startswith(self.cell)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if self.site and self.site in Path(frame.filename).parents]
        # A package that gives up in its own words may be asking for a program or a setting.
        if not own or re.match(r"raise\b|assert\b|sys\.exit", own[-1].line or ""):
            return False
        if isinstance(error, FileNotFoundError):
            return str(error.filename).startswith(str(self.site))
        if isinstance(error, (AttributeError, TypeError)):
            return own[-1] is frames[-1] and not re.search("numpy|NoneType", str(error))
        return isinstance(error, (ImportError, NameError, json.JSONDecodeError))

    def has_library(self, package: str) -> bool:
        """Whether a top-level package holds or uses one. Others may be installed by accident."""
        names = [name for one in self.libraries for name in (one.name, *self.users(one))]
        return any(name.partition(".")[0] == package for name in names)

    def describe(self, error: BaseException) -> Failure:
        chain = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        lines = [f"{type(one).__name__}: {one}".strip() for one in chain]
        frames = traceback.extract_tb(error.__traceback__)
        # A fallback that lacks a module might have made up for what went wrong before it.
        suspects = [error] if isinstance(error, ModuleNotFoundError) else chain
        return Failure(
            message="\n".join(lines),
            places=[(frame.filename, frame.lineno or 0) for frame in frames],
            blames_library=any(map(self.blames_library, suspects)),
            is_broken=self.is_broken(chain),
        )


def imported_names(module: str, text: str) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                origin = importlib.util.resolve_name(relative, module.rpartition(".")[0])
                yield origin
                yield from (f"{origin}.{alias.name}" for alias in node.names)


def mapped_files(folder: str) -> list[str]:
    with open("/proc/self/maps", errors="replace") as maps:
        files = {line.rstrip("\n").split(maxsplit=5)[-1] for line in maps}
    return sorted(file for file in files if file.startswith(folder) and ".so" in file)


def trace_loads(subject: Subject, tell: Callable[..., None]) -> None:
    """Tells of each load of a library of the cell, even if its failure is then caught."""

    def trace(owner: type, method: str, identify: Callable[..., tuple[Any, str | None]]) -> None:
        original = getattr(owner, method)

        def traced(*arguments: Any, **options: Any) -> Any:
            path, name = identify(*arguments, **options)
            file = os.path.realpath(os.fsdecode(path)) if path else ""
            if not file.startswith(subject.cell) or not os.path.isfile(file):
                return original(*arguments, **options)
            tell("begin", file, name)
            try:
                result = original(*arguments, **options)
            except BaseException as error:
                tell("end", file, name, asdict(subject.describe(error)))
                raise
            tell("end", file, name, None)
            return result

        setattr(owner, method, traced)

    for method in ("create_module", "exec_module"):
        trace(ExtensionFileLoader, method, lambda loader, *_, **__: (loader.path, loader.name))
    trace(ctypes.CDLL, "__init__", lambda _self, name, *_, **__: (name, None))


def leave(code: int) -> None:
    """Ends the process without the time that it takes to unload PyTorch."""
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


def attempt(subject: Subject, title: str, action: Callable[[], object]) -> Trial:
    print(f"-- {title}", flush=True)
    with tempfile.TemporaryFile("w+") as events, tempfile.TemporaryFile() as printed:

        def tell(*event: object) -> None:
            print(json.dumps(event), file=events, flush=True)

        pid = sys.modules["_kernel_matrix_watch"].fork()
        if pid == 0:
            try:
                os.dup2(printed.fileno(), 1)
                os.dup2(printed.fileno(), 2)
                trace_loads(subject, tell)
                action()
                tell("done", mapped_files(subject.cell), None)
            except BaseException as error:
                traceback.print_exc()
                tell("done", mapped_files(subject.cell), asdict(subject.describe(error)))
            finally:
                leave(0)
        # Unlike waitpid, this keeps a crash from being taken for one of a build's own tools.
        _, status, _ = os.wait4(pid, 0)
        events.seek(0)
        printed.seek(0)
        output = printed.read().decode(errors="replace")
        print(output, end="", flush=True)
        signal = os.WTERMSIG(status) if os.WIFSIGNALED(status) else None
        return read_events([json.loads(line) for line in events], output[-20_000:], signal)


def read_events(events: list[list[Any]], output: str, signal: int | None) -> Trial:
    def failure(fields: dict[str, Any] | None) -> Failure | None:
        return Failure(**{**fields, "output": output}) if fields else None

    trial, unfinished = Trial(), []
    for kind, *rest in events:
        if kind == "done":
            trial.mapped, trial.failure = rest[0], failure(rest[1])
            return trial
        if kind == "begin":
            unfinished.append(rest)
            continue
        file, name, fields = rest
        unfinished.remove([file, name])
        earlier = trial.loads.get(file)
        # To load a module by its path adds nothing to an import of it.
        if name or not earlier or earlier.failure:
            trial.loads[file] = Load(name, failure(fields))
    trial.failure = Failure(output=output, signal=signal, blames_library=bool(trial.loads))
    if unfinished:
        file, name = unfinished[-1]
        trial.loads[file] = Load(name, trial.failure)
    return trial


def load(subject: Subject, library: Library, name: str | None) -> None:
    """Imports a library, or loads it as `torch.ops.load_library` does. Runs no package's code."""
    if name is None:
        ctypes.CDLL(library.file)
        return
    parts, folder = name.split("."), Path(library.file).parent
    for depth in range(1, len(parts)):
        parent = types.ModuleType(".".join(parts[:depth]))
        parent.__path__ = [str([folder, *folder.parents][len(parts) - 1 - depth])]
        sys.modules.setdefault(parent.__name__, parent)
    if len(parts) == 1:
        sys.path.append(str(folder))
    suffix = Path(library.file).name[len(library.stem) :]
    is_installed = subject.site is not None and subject.site in Path(library.file).parents
    if is_installed and suffix not in importlib.machinery.EXTENSION_SUFFIXES:
        raise ImportError(f"this Python does not look for modules that end in {suffix}")
    loader = ExtensionFileLoader(name, library.file)
    spec = importlib.util.spec_from_file_location(name, library.file, loader=loader)
    assert spec
    sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(sys.modules[name])


class Survey:
    """Finds out what comes of each library, in as few trials as that takes."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.loads: dict[str, Load] = {}
        self.mapped: set[str] = set()
        # The imports that failed, though every library that they asked for was loaded.
        self.imports: dict[str, Failure] = {}
        self.tried: set[str] = set()

    def run(self) -> None:
        subject = self.subject
        for package in subject.packages:
            if not SCRIPT.search(package):
                self.import_module(package, is_optional=False)
        for library in subject.libraries:
            for user in subject.users(library)[:MOST_USERS] if self.is_unseen(library) else []:
                if self.is_unseen(library):
                    self.import_module(re.sub(r"\.__init__$", "", user), is_optional=True)
        # A library that others link to may take symbols from them, and so comes last.
        for library in sorted(subject.libraries, key=lambda library: library.is_needed):
            self.check(library)

    def is_unseen(self, library: Library) -> bool:
        return library.file not in self.loads and library.file not in self.mapped

    def import_module(self, module: str, is_optional: bool) -> None:
        """An optional module is one that its package may have good reason to leave alone."""
        if module in self.tried or module.partition(".")[0] in self.imports:
            return
        self.tried.add(module)
        trial = attempt(self.subject, f"import {module}", lambda: importlib.import_module(module))
        # Its package may have chosen another variant of the library, which excludes this one.
        may_clash = is_optional and any(file in self.loads for file in trial.loads)
        is_explained = False
        for file, found in trial.loads.items():
            if not (found.failure and may_clash):
                is_explained |= found.failure is not None
                found.is_used = True
                if file not in self.loads or found.failure:
                    self.loads[file] = found
        self.mapped.update(trial.mapped)
        if trial.failure and not is_explained:
            trial.failure.blames_library &= not is_optional
            top = module.partition(".")[0]
            # A namespace package has no code of its own, and is there for those within it.
            is_entry = not is_optional or f"{top}.__init__" not in self.subject.modules
            trial.failure.is_broken &= is_entry and self.subject.has_library(top)
            self.imports[module] = trial.failure

    def check(self, library: Library) -> None:
        subject, seen = self.subject, self.loads.get(library.file)
        if seen and (seen.name or seen.failure or library.stem not in library.inits):
            return
        name, doubt = None, None
        if library.stem in library.inits or subject.imports(library):
            name = library.name
        elif library.inits and not library.is_needed:
            if subject.loads_by_path():
                doubt = f"has only PyInit_{library.inits[0]}, so it was loaded and not imported"
            else:
                name = library.name
        if name is None and library.file in self.mapped:
            self.loads[library.file] = Load(None, is_used=True)
            return
        self.loads[library.file] = found = self.load_somehow(library, name)
        found.doubt = found.doubt or doubt

    def load_somehow(self, library: Library, name: str | None) -> Load:
        """Tries it alone, and then after what the subject's own code would have loaded before."""
        subject, package = self.subject, library.name.rpartition(".")[0]

        def after(first: Callable[[], object], title: str) -> Failure | None:
            def action() -> None:
                with contextlib.suppress(Exception):
                    first()
                load(subject, library, name)

            trial = attempt(subject, f"load {library.file}{title}", action)
            if not trial.failure:
                self.mapped.update(trial.mapped)
            return trial.failure

        failure = after(lambda: None, "")
        if failure and package:
            later = after(lambda: importlib.import_module(package), f" after {package}")
            if not later:
                return Load(name)
            if package.partition(".")[0] in self.imports and f"'{package}" in later.message:
                return Load(name, doubt=f"was loaded, but its start-up needs {package}")
        if not failure:
            return Load(name)

        by_path = subject.loads_by_path()
        others = [other for other in subject.libraries if other is not library]
        others = [
            other
            for other in others
            if subject.imports(other) or (by_path and (self.imports or subject.users(other)))
        ]

        def load_others(chosen: list[Library]) -> None:
            for other in chosen * len(chosen):
                with contextlib.suppress(Exception):
                    if by_path:
                        ctypes.CDLL(other.file, os.RTLD_GLOBAL)
                    if other.stem in other.inits and other.name not in sys.modules:
                        load(subject, other, other.name)

        # Variants cannot share a process, so each is tried by itself before all are.
        for chosen in [[other] for other in others] + [others] * (len(others) > 1):
            names = ", ".join(os.path.basename(other.file) for other in chosen)
            if not after(functools.partial(load_others, chosen), f" after {names}"):
                return Load(name, doubt=f"loads only after {names}, which was loaded for it")
        return Load(name, failure)


def main() -> None:
    plan, out = sys.argv[1:]
    del sys.argv[1:]
    warnings.filterwarnings("ignore", message=".*use of fork")
    subject = Subject(json.loads(Path(plan).read_text()))
    if subject.site and str(subject.site) not in sys.path:
        sys.path.insert(0, str(subject.site))
    survey = Survey(subject)
    survey.run()
    results = {
        "libraries": {file: asdict(found) for file, found in survey.loads.items()},
        "imports": {module: asdict(failure) for module, failure in survey.imports.items()},
    }
    text = json.dumps(results, ensure_ascii=False)
    Path(out).write_text(text, encoding="utf-8", errors="replace")
    # The compile that failed in a package's `load()` is then the cause of the cell's failure.
    failures = [failure for name, failure in survey.imports.items() if name in subject.packages]
    leave(any("Error building extension" in failure.message for failure in failures))


main()
