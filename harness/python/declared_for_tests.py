"""Prints what a project says that it needs to run, and to be tested, as two lists in JSON.

The arguments are the project's folder, and the folder into which its build has installed.
"""

from __future__ import annotations

import importlib
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

requirements = importlib.import_module("pip._vendor.packaging.requirements")
toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli")

# The second kind is taken only where there is none of the first.
KINDS = [("test", "tests", "testing"), ("dev",)]
FILES = ["requirements[-_.]{}.txt", "{}[-_]requirements.txt", "requirements/{}.txt"]
FILES += ["{}/requirements.txt"]


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


def lines_of(file: Path, within: tuple[Path, ...] = ()) -> Iterator[str]:
    for line in read(file).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash.*", "", line).strip()
        included = re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line)
        if included and file.resolve() not in within:
            yield from lines_of(file.parent / included[1], (*within, file.resolve()))
        elif line and not line.startswith("-"):
            yield line


class Project:
    def __init__(self, folder: Path, site: str) -> None:
        self.folder = folder
        tables: dict[str, Any] = {}
        with suppress(ValueError):
            tables = toml.loads(read(folder / "pyproject.toml"))
        self.groups = {normal(k): v for k, v in tables.get("dependency-groups", {}).items()}
        # A build in place leaves its metadata among the sources, if anywhere.
        found = list(distributions(path=[site]))
        found = found or list(distributions(path=[str(folder), str(folder / "src")]))
        self.names = {normal(one.metadata["Name"] or "") for one in found}
        self.declared = [line for one in found for line in one.requires or []]
        if not found:
            table = tables.get("project", {})
            self.names = {normal(table.get("name", ""))}
            self.declared = list(table.get("dependencies", []))
            for extra, lines in table.get("optional-dependencies", {}).items():
                for line in lines:
                    wanted, _, marker = line.partition(";")
                    also = f" and ({marker})" if marker else ""
                    self.declared.append(f"{wanted} ; extra == '{extra}'{also}")

    def select(self, lines: list[str], extra: str = "", seen: tuple[str, ...] = ()) -> list[str]:
        """Those that apply to this Python, with the project's own extras spelt out."""
        chosen = []
        for line in lines:
            with suppress(ValueError):
                one = requirements.Requirement(line)
                if one.marker and not one.marker.evaluate({"extra": extra}):
                    continue
                one.marker = None
                if normal(one.name) not in self.names:
                    chosen.append(str(one))
                    continue
                for other in sorted(set(one.extras) - set(seen)):
                    chosen += self.select(self.declared, other, (*seen, other))
        return chosen

    def group(self, name: str, within: tuple[str, ...] = ()) -> Iterator[str]:
        for item in [] if name in within else self.groups.get(name, []):
            if isinstance(item, str):
                yield item
            else:
                yield from self.group(normal(item.get("include-group", "")), (*within, name))

    def to_run(self) -> list[str]:
        listed = list(lines_of(self.folder / "requirements.txt"))
        return self.select(self.declared) or self.select(listed)

    def to_test(self) -> list[str]:
        always = self.select(self.declared)
        for names in KINDS:
            chosen = []
            for name in names:
                chosen += [one for one in self.select(self.declared, name) if one not in always]
                chosen += self.select(list(self.group(name)))
                for pattern in FILES:
                    for file in sorted(self.folder.glob(pattern.format(name))):
                        chosen += self.select(list(lines_of(file)))
            if chosen:
                return chosen
        return []


project = Project(Path(sys.argv[1]), sys.argv[2])
print(json.dumps([project.to_run(), project.to_test()]))
