"""Has pip pass over the dependencies that a cell supplies itself, or must not have.

pip has no option for that. If a constraint names the cell's PyTorch, a release that asks for
another is not taken.
"""

import importlib
import re
from typing import Any

SUPPLIED = re.compile(r"(torch|(pytorch-)?triton|cuda-toolkit|nvidia-(?!ml-py).*)(\[.*\])?")
RESOLVER = "pip._internal.resolution.resolvelib"


def pass_over_supplied(provider: Any) -> None:
    everything = provider.get_dependencies

    def narrowed(self: Any, candidate: Any) -> Any:
        needs = []
        for need in everything(self, candidate):
            # A project with extras depends on itself without them.
            if not SUPPLIED.fullmatch(need.name) or need.project_name == candidate.project_name:
                needs.append(need)
            elif need.project_name == "torch" and not fits(need, self._constraints.get("torch")):
                kinds = importlib.import_module(f"{RESOLVER}.requirements")
                needs.append(kinds.UnsatisfiableRequirement("torch"))
        return needs

    provider.get_dependencies = narrowed


def fits(need: Any, constraint: Any) -> bool:
    asked = need.get_candidate_lookup()[1]
    if not asked or not constraint:
        return True
    return all(asked.specifier.contains(pin.version, True) for pin in constraint.specifier)


pass_over_supplied(importlib.import_module(f"{RESOLVER}.provider").PipProvider)
