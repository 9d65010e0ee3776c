"""Prints the installed packages that ./setup.py imports and does not declare, each with its line.

The argument is JSON: the requirements of `[build-system]`, and those of `setup_requires`.
"""

import ast
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import PathFinder

# Every isolated build of a setup.py has these, and setuptools carries a copy of the last two.
OF_SETUPTOOLS = {"setuptools", "pkg_resources", "distutils", "packaging", "wheel"}


def project(requirement: str) -> str:
    return re.sub(r"[-.]", "_", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def catches_import_error(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    gives_up = any(isinstance(statement, ast.Raise) for statement in handler.body)
    return bool(re.search("ImportError|ModuleNotFoundError|Exception", caught)) and not gives_up


def imports(node: ast.AST, is_deferred: bool = False) -> Iterator[tuple[str, int, bool]]:
    """Each module that is not optional, its line, and whether a function imports it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, node.lineno, is_deferred) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module, node.lineno, is_deferred
    elif not (isinstance(node, ast.Try) and any(map(catches_import_error, node.handlers))):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, is_deferred or isinstance(node, ast.FunctionDef))


def is_installed(module: str) -> bool:
    is_own = os.path.isdir(module) or os.path.isfile(module + ".py")
    return (
        not is_own and module not in sys.stdlib_module_names and bool(PathFinder.find_spec(module))
    )


def is_provided(module: str, requirements: list[str]) -> bool:
    projects = set(map(project, requirements))
    if not projects or module.lower() in projects:
        return bool(projects)
    # This takes longer to import than all the rest takes to run.
    from importlib import metadata

    for name in filter(None, projects):
        for distribution in metadata.distributions(name=name):
            if re.search(rf"(?m)^{module}(/|\.)", distribution.read_text("RECORD") or ""):
                return True
    return False


def main() -> None:
    warnings.simplefilter("ignore")
    build, setup = json.loads(sys.argv[1])
    with open("setup.py", "rb") as file:
        tree = ast.parse(file.read())
    found: dict[str, int] = {}
    for name, line, is_deferred in imports(tree):
        module = name.partition(".")[0]
        if module in found or module in OF_SETUPTOOLS or not is_installed(module):
            continue
        if not is_provided(module, build + setup if is_deferred else build):
            found[module] = line
    print(json.dumps(list(found.items())))


main()
