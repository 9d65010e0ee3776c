"""Has pip pass over the dependencies that a cell supplies itself, or must not have.

pip has no option for that.
"""

import importlib
import re
from typing import Any

SUPPLIED = re.compile(r"(torch|(pytorch-)?triton|cuda-toolkit|nvidia-(?!ml-py).*)(\[.*\])?")


def pass_over_supplied(provider: Any) -> None:
    everything = provider.get_dependencies

    def narrowed(self: Any, candidate: Any) -> Any:
        # A project with extras depends on itself without them.
        return [
            need
            for need in everything(self, candidate)
            if not SUPPLIED.fullmatch(need.name) or need.project_name == candidate.project_name
        ]

    provider.get_dependencies = narrowed


pass_over_supplied(
    importlib.import_module("pip._internal.resolution.resolvelib.provider").PipProvider
)
