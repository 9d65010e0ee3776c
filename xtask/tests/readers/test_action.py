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


def run_step(step: dict, values: dict[str, str], workspace: Path, **variables: str) -> int:
    """Gives the exit code of a shell step, and adds its outputs to `values`."""
    temporary = workspace.parent / "temporary"
    outputs = temporary / "outputs"
    outputs.write_text("")
    environment = {name: values[text[4:-3]] for name, text in step["env"].items()}
    environment.update(GITHUB_ACTION_PATH=FOLDER, GITHUB_OUTPUT=outputs, RUNNER_TEMP=temporary)
    command = ["bash", "-ec", step["run"]]
    code = subprocess.call(command, cwd=workspace, env={**ENVIRONMENT, **environment, **variables})
    for name, value in (line.split("=", 1) for line in outputs.read_text().splitlines()):
        values[f"steps.{step['id']}.outputs.{name}"] = value
    return code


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
            code = run_step(step, values, workspace)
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


def test_the_build_cache_is_bounded_and_keyed_by_its_contents(tmp_path: Path) -> None:
    workspace, home = tmp_path / "workspace", tmp_path / "home"
    workspace.mkdir()
    (workspace / "kernel-matrix.toml").write_text("[[target]]\nname='k'\nsources=['k.cpp']")
    (workspace / "k.cpp").write_text("int k() { return 1; }")
    code, values = job(workspace, args="--cuda none --gcc 13")
    assert code == 0
    prefix, fallback = (values[f"steps.names.outputs.builds-{n}"] for n in ("prefix", "fallback"))
    assert prefix.startswith(fallback)
    for off in ({"cache": "false"}, {"build-cache": "false"}):
        assert "steps.names.outputs.builds" not in job(workspace, args="--help", **off)[1]

    # The user's own cache is not pruned: its smallest files are copied.
    builds = Path(values["steps.names.outputs.builds"])
    files = (path for path in builds.rglob("*") if path.is_file() and path.stat().st_size)
    smallest = sorted(files, key=lambda path: path.stat().st_size)[:2]
    prune = next(step for step in ACTION["runs"]["steps"] if step.get("id") == "prune")

    def kept(limit: str) -> tuple[int, str | None]:
        outputs = {"inputs.build-cache": limit}
        code = run_step(prune, outputs, workspace, KERNEL_MATRIX_HOME=str(home))
        return code, outputs.get("steps.prune.outputs.kept")

    keys = [kept("1G")]
    for path in smallest:
        copy = home / "builds/cache" / path.relative_to(builds)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        keys.append(kept("1G"))
    assert keys[0] == (0, None)
    assert len(set(keys)) == 3
    assert kept("1G") == keys[-1]
    assert kept("lots") == (2, None)
    assert kept("0") == (0, None)
