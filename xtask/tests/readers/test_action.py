"""The Action's own steps in a workflow's order. GitHub's cache and artifact steps do not run."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml
from runs import ENVIRONMENT, PROGRAM

FOLDER = Path(__file__).parents[3] / ".github/actions/kernel-matrix"
ACTION = yaml.safe_load((FOLDER / "action.yml").read_text())


def job(workspace, shards=(), **inputs):
    """Gives the exit code, and the values of the expressions that later steps can use."""
    values = {f"inputs.{n}": inputs.get(n, i["default"]) for n, i in ACTION["inputs"].items()}
    temporary = workspace.parent / "temporary"
    temporary.mkdir(exist_ok=True)
    for step in ACTION["runs"]["steps"]:
        if step.get("id") == "program":
            program = Path(values["steps.names.outputs.program"])
            if not program.exists():
                program.parent.mkdir()
                program.symlink_to(PROGRAM)
            for shard in shards:
                shutil.copytree(shard, Path(values["steps.names.outputs.shards"]) / shard.name)
        if "run" in step and "if" not in step:
            outputs = temporary / "outputs"
            outputs.write_text("")
            environment = {name: values[text[4:-3]] for name, text in step["env"].items()}
            environment.update(
                GITHUB_ACTION_PATH=FOLDER, GITHUB_OUTPUT=outputs, RUNNER_TEMP=temporary
            )
            command = ["bash", "-ec", step["run"]]
            code = subprocess.call(command, cwd=workspace, env={**ENVIRONMENT, **environment})
            for name, value in (line.split("=", 1) for line in outputs.read_text().splitlines()):
                values[f"steps.{step['id']}.outputs.{name}"] = value
    return code, values


def test_plan_shards_and_merge(tmp_path):
    name = "it's $(touch ran) *"
    workspace = tmp_path / "workspace"
    (workspace / name).mkdir(parents=True)
    (workspace / name / "kernel-matrix.toml").write_text("[[target]]\nname='k'\nsources=['k.cu']")
    (workspace / name / "k.cu").write_text("static_assert(__CUDACC_VER_MAJOR__ == 12);")

    args = f"{shlex.quote(name)}\n--cuda 12.9,13.0 --gcc 13 --shards 2"
    code, planned = job(workspace, command="plan", args=args)
    assert code == 0
    shards, codes = [], []
    for entry in json.loads(planned["steps.run.outputs.matrix"])["include"]:
        code, values = job(workspace, args=entry["args"], shard=entry["shard"])
        codes.append((code, values["steps.run.outputs.exit-code"]))
        shards.append(tmp_path / values["steps.names.outputs.artifact"])
        os.rename(workspace / values["inputs.out"], shards[-1])
    assert codes == [(0, "0"), (1, "1")]
    assert shards[0].name == "kernel-matrix-shard-1-of-2"

    # Every output that action.yml reads is one that a step gives.
    used = re.findall(r"steps\.(?:names|run)\.outputs\.[\w-]+", (FOLDER / "action.yml").read_text())
    assert set(used) <= {*values, *planned}

    assert job(workspace, shards, command="merge")[0] == 1
    assert "broken by cuda 13.0" in (workspace / "kernel-matrix-out/report.md").read_text()
    assert job(workspace, shards[:1], command="merge")[0] == 3
    assert job(workspace, args="'unclosed")[0] != 0
    assert not list(tmp_path.rglob("ran"))
