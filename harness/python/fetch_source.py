"""Unpacks a source archive or a project's source distribution, or downloads a recipe's source.

Usage: fetch_source.py FOLDER archive FILE
       fetch_source.py FOLDER pypi REQUIREMENT
       fetch_source.py FILE url ALGORITHM DIGEST URL...

Exits with 2 when the user's input is at fault. `pip download` would run the project's setup.py,
so pip is asked only to find the file and to fetch it.
"""

import hashlib
import http.client
import importlib
import os
import re
import sys
import tarfile
import urllib.request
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


def from_index(text: str) -> bytes:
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
        data: bytes = response.raw.read()

    if best.link.hash and hashlib.new(best.link.hash_name, data).hexdigest() != best.link.hash:
        sys.exit("the download does not have the digest that the index gives")
    return data


def from_mirrors(urls: list[str]) -> tuple[str, bytes]:
    """The first address that answers, and its file."""
    failures = []
    for url in urls:
        try:
            request = urllib.request.Request(url, headers={"User-Agent": "kernel-matrix"})
            with urllib.request.urlopen(request, timeout=60) as response:
                return url, response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"{url}: {error}")

    # Recipes name source distributions by an address that the index's mirrors do not serve.
    sdist = re.search(r"/packages/source/./([^/]+)/[^/]+-([^-/]+)\.(tar\.gz|zip)$", urls[0])
    if sdist:
        try:
            data = from_index(f"{sdist[1]}=={sdist[2]}")
        except SystemExit:
            failures.append("nor did pip find it")
        else:
            print("note: the source's address did not answer, so pip's index supplied the file")
            return urls[0], data
    sys.exit("; ".join(failures))


def download(file: Path, algorithm: str, digest: str, urls: list[str]) -> None:
    url, data = from_mirrors(urls)
    found = hashlib.new(algorithm, data).hexdigest()
    if not digest:
        print(f"note: the recipe gives no checksum for its source, whose {algorithm} is {found}")
    elif found != digest:
        refuse(f"wrong checksum: the recipe's {algorithm} is {digest}, but {url} has {found}")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(file)


def main() -> None:
    target, kind, name = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    if kind == "url":
        download(target, name, sys.argv[4], sys.argv[5:])
    elif kind == "pypi":
        archive = target.with_name("download")
        archive.write_bytes(from_index(name))
        unpack(archive, target)
    else:
        unpack(Path(name), target)


if __name__ == "__main__":
    main()
