"""Unpacks a source archive, or a project's source distribution from the package index.

Usage: fetch_source.py FOLDER archive FILE
       fetch_source.py FOLDER pypi REQUIREMENT

Exits with 2 when the user's input is at fault. `pip download` would run the project's setup.py,
so pip is asked only to find the file and to fetch it.
"""

import hashlib
import importlib
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import Any, NoReturn


def refuse(message: str) -> NoReturn:
    print(message)
    sys.exit(2)


def unpack(archive: Path, folder: Path) -> None:
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
        elif zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            refuse("it is neither a tar nor a zip archive")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        refuse(f"it cannot be unpacked: {error}")


def download(text: str, folder: Path) -> Path:
    requirements: Any = importlib.import_module("pip._vendor.packaging.requirements")
    try:
        wanted = requirements.Requirement(text)
    except requirements.InvalidRequirement:
        refuse("it is not a requirement such as NAME==VERSION")

    pip: Any = importlib.import_module("pip._internal.commands").create_command("download")
    options, _ = pip.parse_args(["--no-binary=:all:", "--no-cache-dir"])
    with pip.main_context():
        session = pip.get_default_session(options)
        finder = pip._build_package_finder(options, session, ignore_requires_python=True)
        best = finder.find_best_candidate(wanted.name, wanted.specifier).best_candidate
        if best is None:
            known = sorted({found.version for found in finder.find_all_candidates(wanted.name)})
            if not known:
                sys.exit("pip found no source distribution of that project, or no index")
            refuse(f"it has no source distribution; there are {', '.join(map(str, known))}")
        response = session.get(
            best.link.url_without_fragment, headers={"Accept-Encoding": "identity"}, stream=True
        )
        response.raise_for_status()
        data = response.raw.read()

    if best.link.hash and hashlib.new(best.link.hash_name, data).hexdigest() != best.link.hash:
        sys.exit("the download does not have the digest that the index gives")
    archive = folder.with_name("download")
    archive.write_bytes(data)
    return archive


def main() -> None:
    folder, kind, name = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    unpack(download(name, folder) if kind == "pypi" else Path(name), folder)


if __name__ == "__main__":
    main()
