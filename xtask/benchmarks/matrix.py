"""Times `matrix` beside what users do without it, and prints the ratios.

The baseline is an environment with `pip install torch` and then `setup.py build_ext`, for each
cell. Its time is its CPU time shared among all the cores, which no real schedule beats.
"""

import argparse
import itertools
import json
import os
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
ONE_FILE = {
    "kernel-matrix.toml": '[[target]]\nname = "fill"\nsources = ["fill.cu"]\n',
    "fill.cu": "__global__ void fill(float* out) { out[threadIdx.x] = 1; }\n",
}


@dataclass
class Subject:
    name: str
    torch: list[str]
    cuda: list[str]

    @classmethod
    def parse(cls, text: str) -> "Subject":
        name, torch, cuda = text.split("/")
        return cls(name, torch.split(","), cuda.split(","))


@dataclass
class Run:
    seconds: float
    cpu: float
    compiled: int
    reused: int

    def __str__(self) -> str:
        times = f"{self.seconds:.2f} s, {self.cpu:.1f} CPU-s"
        return f"{times}, compiled {self.compiled}, reused {self.reused}"


def run(*words: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    command = [str(word) for word in words]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds that it took, and those that its children computed."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.monotonic() - started, cpu


def gigabytes(*folders: Path) -> float:
    return int(run("du", "-sc", "-B1", *folders).splitlines()[-1].split()[0]) / 1e9


class Benchmark:
    def __init__(self, program: Path, work: Path, gcc: str) -> None:
        self.program, self.work, self.home, self.gcc = program, work, work / "home", gcc
        work.mkdir(parents=True, exist_ok=True)
        for folder in ("sources", "one-file"):
            shutil.rmtree(work / folder, ignore_errors=True)
        os.environ["KERNEL_MATRIX_HOME"] = str(self.home)

    def toolchain(self, axis: str, version: str) -> Path:
        return Path(run(self.program, "toolchains", "install", f"--{axis}", version).strip())

    def environment(self, torch: str) -> Path:
        folder = self.work / f"torch-{torch}"
        if not (folder / "whole").exists():
            run(self.toolchain("python", "3.12") / "bin/python", "-m", "venv", "--clear", folder)
            packages = [f"torch=={torch}", "ninja", "setuptools"]
            run(folder / "bin/pip", "install", "--no-cache-dir", *packages)
            (folder / "whole").touch()
        return folder

    def sources(self, subject: str, name: str) -> Path:
        """A new copy of a subject."""
        original = self.work / "sources" / subject / "original"
        if not original.exists():
            self.empty("builds")
            run(self.program, "plan", f"pypi:{subject}")
            (setup,) = self.home.glob("builds/subjects/*/*/setup.py")
            shutil.copytree(setup.parent, original)
        return Path(shutil.copytree(original, original.with_name(name)))

    def baseline(self, subject: Subject) -> float:
        builds = []
        for torch, cuda in itertools.product(subject.torch, subject.cuda):
            toolkit, programs = self.toolchain("cuda", cuda), self.environment(torch) / "bin"
            path = [programs, self.toolchain("gcc", self.gcc) / "programs", toolkit / "bin"]
            variables = {
                "PATH": ":".join(map(str, [*path, "/usr/bin", "/bin"])),
                "CUDA_HOME": str(toolkit),
                "CC": "gcc",
                "CXX": "g++",
                "FORCE_CUDA": "1",
                "TORCH_CUDA_ARCH_LIST": "8.0",
            }
            builds.append((self.sources(subject.name, f"{torch}-{cuda}"), variables))

        def build(folder: Path, variables: dict[str, str]) -> str:
            return run("python", "setup.py", "build_ext", cwd=folder, env=variables)

        with ThreadPoolExecutor(CORES) as pool:
            _, cpu = timed(lambda: list(pool.map(build, *zip(*builds, strict=True))))
        print(f"{subject.name}: baseline {cpu / CORES:.0f} s, {cpu:.0f} CPU-s, {len(builds)} cells")
        return cpu / CORES

    def matrix(self, subject: object, torches: list[str], cuda: list[str]) -> Run:
        """Every cell must pass."""
        out = self.work / "out"
        axes = ["--torch", ",".join(torches), "--cuda", ",".join(cuda), "--gcc", self.gcc]
        seconds, cpu = timed(lambda: run(self.program, "matrix", subject, *axes, "--out", out))
        cells = json.loads((out / "report.json").read_text())["cells"]
        if [cell["status"] for cell in cells] != ["pass"] * len(torches) * len(cuda):
            raise SystemExit(f"not every cell of {subject} was checked")
        compiled, reused = (sum(c["work"][key] for c in cells) for key in ("compiled", "reused"))
        return Run(seconds, cpu, compiled, reused)

    def empty(self, *folders: str) -> None:
        for folder in folders:
            shutil.rmtree(self.home / folder, ignore_errors=True)

    def unchanged(self, first: Run, again: Callable[[], Run]) -> None:
        runs = [again() for _ in range(9)]
        seconds = statistics.median(each.seconds for each in runs)
        compiled = sum(each.compiled for each in runs)
        ratio = first.seconds / seconds
        print(
            f"  nothing changed: {ratio:.0f} times the last; {seconds:.3f} s, compiled {compiled}"
        )

    def compare(self, subject: Subject, baseline: float) -> None:
        def check(what: object = f"pypi:{subject.name}") -> Run:
            return self.matrix(what, subject.torch, subject.cuda)

        print(subject.name)
        for state, folders in (("new", ["builds", "index/accepted"]), ("used", ["builds"])):
            self.empty(*folders)
            run(self.program, "plan", f"pypi:{subject.name}")
            cold = check()
            ratio = baseline / cold.seconds
            print(f"  empty cache, {state} toolchains: {ratio:.2f} times the baseline; {cold}")
        self.unchanged(cold, check)

        checkout = self.sources(subject.name, "edited")
        edited = min(checkout.rglob("*.cpp"), key=lambda file: file.stat().st_size)
        edited.write_text(edited.read_text() + "\nint edited() { return 1; }\n")
        print(f"  another checkout, {edited.name} edited: {check(checkout)}")

    def disk(self, subject: Subject) -> None:
        environments = [self.environment(torch) for torch in subject.torch]
        compilers = [self.toolchain("gcc", self.gcc), self.toolchain("python", "3.12")]
        compilers += [self.toolchain("cuda", cuda) for cuda in subject.cuda]
        shared = gigabytes(*environments, *compilers)
        each = shared + (len(subject.cuda) - 1) * gigabytes(*environments)
        ours = gigabytes(self.home)
        print(f"  disk: {ours:.2f} GB; 1/{each / ours:.1f} of the baseline's {each:.1f} GB", end="")
        print(f", and 1/{shared / ours:.1f} with one environment for each PyTorch")

    def one_file(self, cuda: str) -> None:
        folder = self.work / "one-file"
        folder.mkdir()
        for name, text in ONE_FILE.items():
            (folder / name).write_text(text)
        # This one fetches the toolchains, and reads them for their digests.
        self.matrix(folder, ["none"], [cuda])
        self.empty("builds")
        first = self.matrix(folder, ["none"], [cuda])
        print(f"one file without PyTorch\n  empty cache: {first}")
        self.unchanged(first, lambda: self.matrix(folder, ["none"], [cuda]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", type=Subject.parse, help="NAME==VERSION/TORCH/CUDA")
    parser.add_argument("--program", type=Path, default=Path("target/debug/kernel-matrix"))
    parser.add_argument("--work", type=Path, required=True, help="a folder; 6 GB for each PyTorch")
    parser.add_argument("--gcc", required=True)
    parser.add_argument("--cuda", default="12.4", help="for the subject of one file")
    options = parser.parse_args()
    benchmark = Benchmark(options.program.resolve(), options.work.resolve(), options.gcc)
    baselines = [benchmark.baseline(subject) for subject in options.subjects]
    for subject, baseline in zip(options.subjects, baselines, strict=True):
        benchmark.toolchain("torch", ",".join(subject.torch))
        benchmark.compare(subject, baseline)
        # Later subjects find toolchains that they did not need.
        if subject is options.subjects[0]:
            benchmark.disk(subject)
    benchmark.one_file(options.cuda)


if __name__ == "__main__":
    main()
