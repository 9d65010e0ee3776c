"""Measures `matrix` beside what users do without it, and prints the ratios.

The baseline is an environment with `pip install torch`, and then `pip install` of the subject, for
each cell. Both sides use the same compilers, and have all the machine's cores to themselves.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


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
class Time:
    seconds: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu:.1f} CPU-s"


def run(*argv: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    command = [str(argument) for argument in argv]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def timed(work: Callable[[], object]) -> Time:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Time(time.monotonic() - started, cpu)


def gigabytes(*folders: Path) -> float:
    return int(run("du", "-sc", "-B1", *folders).splitlines()[-1].split()[0]) / 1e9


class Benchmark:
    def __init__(self, program: Path, work: Path, gcc: str, subject: Subject) -> None:
        self.program, self.work, self.gcc, self.subject = program, work, gcc, subject
        self.home, self.out = work / "home", work / "out"
        work.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(work / "sources", ignore_errors=True)
        os.environ["KERNEL_MATRIX_HOME"] = str(self.home)

    def toolchain(self, axis: str, version: str) -> Path:
        return Path(run(self.program, "toolchains", "install", f"--{axis}", version).strip())

    def environment(self, torch: str) -> Path:
        folder = self.work / f"torch-{torch}"
        if not (folder / "whole").exists():
            run(self.toolchain("python", "3.12") / "bin/python", "-m", "venv", "--clear", folder)
            packages = [f"torch=={torch}", "ninja", "numpy", "setuptools"]
            run(folder / "bin/pip", "install", "--no-cache-dir", *packages)
            (folder / "whole").touch()
        return folder

    def sources(self, name: str) -> Path:
        """A new copy of the subject."""
        original = self.work / "sources/original"
        if not original.exists():
            shutil.rmtree(self.home / "builds", ignore_errors=True)
            run(self.program, "plan", f"pypi:{self.subject.name}")
            (setup,) = self.home.glob("builds/subjects/*/*/setup.py")
            shutil.copytree(setup.parent, original)
        return Path(shutil.copytree(original, original.with_name(name)))

    def matrix(self, folder: Path, torch: list[str], cuda: list[str], *flags: str) -> Time:
        """Every cell must pass."""
        axes = ["--torch", ",".join(torch), "--cuda", ",".join(cuda), "--gcc", self.gcc]
        argv = ["matrix", folder, *axes, "--arch", "sm_80", "--out", self.out, *flags]
        taken = timed(lambda: run(self.program, *argv))
        cells = json.loads((self.out / "report.json").read_text())["cells"]
        if [cell["status"] for cell in cells] != ["pass"] * len(torch) * len(cuda):
            raise SystemExit(f"not every cell of {folder} was checked")
        return taken

    def work_done(self) -> str:
        (cell,) = json.loads((self.out / "report.json").read_text())["cells"]
        return f"compiled {cell['work']['compiled']}, reused {cell['work']['reused']}"

    def install(self) -> None:
        """Fetches what every cell needs, on both sides."""
        for torch in self.subject.torch:
            self.environment(torch)
        subject = self.subject
        self.matrix(self.sources("listed"), subject.torch, subject.cuda, "--until", "setup")

    def pip(self, torch: str, cuda: str) -> Time:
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
        folder = self.sources("pip")
        argv = ["install", "--no-build-isolation", "--no-deps", "--target", folder / "site", "."]
        return timed(lambda: run(programs / "pip", *argv, cwd=folder, env=variables))

    def times(self) -> None:
        """Of the first cell."""
        torch, cuda = self.subject.torch[0], self.subject.cuda[0]
        baseline = self.pip(torch, cuda)
        print(f"{self.subject.name} on torch {torch} and CUDA {cuda}\n  pip: {baseline}")

        checkout = self.sources("checked")
        shutil.rmtree(self.home / "builds")
        cold = self.matrix(checkout, [torch], [cuda])
        ratio = cold.seconds / baseline.seconds
        print(f"  empty build cache: {ratio:.2f} times pip's; {cold}, {self.work_done()}")

        again = statistics.median(self.matrix(checkout, [torch], [cuda]).seconds for _ in range(9))
        print(f"  nothing changed: {baseline.seconds / again:.0f} times as fast; {again:.3f} s")

        edited = min(checkout.rglob("*.cpp"), key=lambda file: file.stat().st_size)
        edited.write_text(edited.read_text() + "\nint edited() { return 1; }\n")
        print(
            f"  {edited.name} edited: {self.matrix(checkout, [torch], [cuda])}, {self.work_done()}"
        )

    def disk(self) -> None:
        """Of all the cells."""
        environments = [self.environment(torch) for torch in self.subject.torch]
        compilers = [self.toolchain("gcc", self.gcc), self.toolchain("python", "3.12")]
        compilers += [self.toolchain("cuda", cuda) for cuda in self.subject.cuda]
        shared = gigabytes(*environments, *compilers)
        each = shared + (len(self.subject.cuda) - 1) * gigabytes(*environments)
        ours = gigabytes(self.home)
        print(f"  disk: {ours:.2f} GB; 1/{each / ours:.1f} of the baseline's {each:.1f} GB", end="")
        print(f", and 1/{shared / ours:.1f} with one environment for each PyTorch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject", type=Subject.parse, help="NAME==VERSION/TORCH,.../CUDA,...")
    parser.add_argument("--program", type=Path, default=Path("target/debug/kernel-matrix"))
    parser.add_argument("--work", type=Path, required=True, help="a folder; 6 GB for each PyTorch")
    parser.add_argument("--gcc", required=True)
    parser.add_argument("--only-install", action="store_true", help="fetch, and measure nothing")
    options = parser.parse_args()
    program, work = options.program.resolve(), options.work.resolve()
    benchmark = Benchmark(program, work, options.gcc, options.subject)
    benchmark.install()
    if not options.only_install:
        benchmark.times()
        benchmark.disk()


if __name__ == "__main__":
    main()
