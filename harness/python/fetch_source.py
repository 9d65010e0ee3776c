"""Unpacks a source archive or a project's source distribution, or downloads a recipe's source.

Usage: fetch_source.py LIMITS FOLDER archive FILE
       fetch_source.py LIMITS FOLDER pypi REQUIREMENT
       fetch_source.py LIMITS FILE url ALGORITHM DIGEST URL...

LIMITS is JSON. Exits with 2 when the user's input is at fault. `pip download` would run the
project's setup.py, so pip is asked only to find the file and to fetch it.
"""

import errno
import hashlib
import http.client
import importlib
import json
import logging
import lzma
import re
import resource
import stat
import struct
import sys
import tarfile
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

LIMITS: dict[str, int] = json.loads(sys.argv[1])
# An archive's own headers are read whole, and may state any size.
MEMORY = 1 << 30
TRIES = 3
DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    struct.error,
    EOFError,
    # A link to a member that is absent, or to itself.
    KeyError,
    RecursionError,
    # A name or a number that no file can have.
    ValueError,
    OverflowError,
    NotImplementedError,
)
# What an archive's names and offsets can cause. gzip and bzip2 report damage with no number.
ARCHIVES_FAULT = (
    None,
    errno.EEXIST,
    errno.EINVAL,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
)
LONGEST_LINK = 4095
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
ZIP_ENCRYPTED = 1
ZIP_FROM_UNIX = 3


def refuse(message: str) -> NoReturn:
    print(message)
    sys.exit(2)


def vet(entries: Iterable[tuple[str, int]]) -> None:
    """Holds an archive's names and sizes to the limits, before any of it is written."""
    total = 0
    for count, (name, size) in enumerate(entries, 1):
        total += max(size, 0)
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts:
            refuse(f"{name!r} would be unpacked outside the destination")
        if count > LIMITS["entries"]:
            refuse(f"it has more than {LIMITS['entries']} entries")
        if total > LIMITS["size"]:
            refuse(f"it unpacks to more than {LIMITS['size'] >> 30} GiB")
        if len(path.parts) > LIMITS["depth"]:
            refuse(f"it has more than {LIMITS['depth']} levels of folders")


def unzip(zipped: zipfile.ZipFile, folder: Path) -> None:
    """zipfile alone would write a link as a text file, and a program as one that cannot be run."""
    members = zipped.infolist()
    has_slashes = any("/" in member.filename for member in members)
    for member in members:
        if member.create_system != ZIP_FROM_UNIX or not has_slashes:
            member.filename = member.filename.replace("\\", "/")
        if member.flag_bits & ZIP_ENCRYPTED:
            refuse("it is encrypted; unpack it, and name the folder")
        if member.compress_type not in ZIP_METHODS:
            method = "Deflate64" if member.compress_type == 9 else f"method {member.compress_type}"
            refuse(f"it is compressed with {method}; unpack it, and name the folder")
        if not member.filename:
            refuse("it cannot be unpacked: an entry has no name")
    vet((member.filename, member.file_size) for member in members)

    links = []
    for member in members:
        mode = member.external_attr >> 16
        if stat.S_ISLNK(mode):
            links.append(member)
            continue
        path = Path(zipped.extract(member, folder))
        if mode & stat.S_IXUSR:
            path.chmod(0o755)
    # They come last, so that no file is written through one.
    for member in links:
        if not 0 < member.file_size <= LONGEST_LINK:
            refuse(f"it cannot be unpacked: the link {member.filename!r} holds no path")
        link = tarfile.TarInfo(member.filename)
        with zipped.open(member) as stream:
            link.linkname = stream.read(LONGEST_LINK).decode(errors="surrogateescape")
        link.type = tarfile.SYMTYPE
        link = tarfile.data_filter(link, str(folder))
        path = folder / link.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(link.linkname)


def unpack(archive: Path, folder: Path) -> None:
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if not 0 <= ceiling < MEMORY:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, ceiling))
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                vet((member.name, member.size) for member in tar)
                # tarfile takes an archive that is cut short between two files for a whole one.
                stream: Any = tar.fileobj
                stream.seek(tar.offset)
                if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    refuse("it cannot be unpacked: it is cut short or damaged")
                # The checksum of a compressed one follows its padding.
                stream.read(1 << 20)
                tar.extractall(folder, filter="data")
        elif zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                unzip(zipped, folder)
        else:
            refuse("it is neither a tar nor a zip archive")
    except DAMAGE as error:
        refuse(f"it cannot be unpacked: {error}")
    except OSError as error:
        if error.errno not in ARCHIVES_FAULT:
            sys.exit(f"it cannot be unpacked: {error}")
        name = str(error.filename2 or error.filename or "").removeprefix(f"{folder}/")
        place = f": {name!r}" if name else ""
        refuse(f"it cannot be unpacked: {error.strerror or error}{place}")
    except MemoryError:
        refuse(f"its headers need more than {MEMORY >> 30} GiB of memory")


def save(stream: Any, length: str | None, file: Path) -> None:
    written = 0
    with file.open("wb") as out:
        while chunk := stream.read(1 << 20):
            written += out.write(chunk)
            if max(written, int(length or 0)) > LIMITS["size"]:
                sys.exit(f"the download is larger than {LIMITS['size'] >> 30} GiB")
    if length and written != int(length):
        raise ConnectionError(f"the download ended after {written} of {length} bytes")


def digest_of(file: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def from_index(text: str, file: Path) -> None:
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
        try:
            response = session.get(
                best.link.url_without_fragment, headers={"Accept-Encoding": "identity"}, stream=True
            )
            response.raise_for_status()
            save(response.raw, response.headers.get("Content-Length"), file)
        except Exception as error:
            sys.exit(f"the download failed: {error}")

    if best.link.hash and digest_of(file, best.link.hash_name) != best.link.hash:
        sys.exit("the download does not have the digest that the index gives")


def from_mirrors(urls: list[str], file: Path) -> str:
    """Saves the file of the first address that answers, and gives that address."""
    failures = []
    for url in urls:
        for attempt in range(1, TRIES + 1):
            try:
                request = urllib.request.Request(url, headers={"User-Agent": "kernel-matrix"})
                with urllib.request.urlopen(request, timeout=LIMITS["silence"]) as response:
                    save(response, response.headers.get("Content-Length"), file)
                    return url
            except (OSError, ValueError, http.client.HTTPException) as error:
                is_busy = isinstance(error, urllib.error.HTTPError) and error.code >= 500
                may_pass = isinstance(error, ConnectionError | TimeoutError) or is_busy
                if attempt == TRIES or not may_pass:
                    failures.append(f"{url}: {error}")
                    break
                time.sleep(attempt / 2)

    # Recipes name source distributions by an address that the index's mirrors do not serve.
    sdist = re.search(r"/packages/source/./([^/]+)/[^/]+-([^-/]+)\.(tar\.gz|zip)$", urls[0])
    if sdist:
        # What pip says is shown uncut from here, and the index's address may hold a token.
        logging.disable()
        try:
            from_index(f"{sdist[1]}=={sdist[2]}", file)
        except (SystemExit, Exception):
            failures.append("nor did pip find it")
        else:
            print("note: the source's address did not answer, so pip's index supplied the file")
            return urls[0]
    sys.exit("; ".join(failures))


def download(file: Path, algorithm: str, digest: str, urls: list[str]) -> None:
    draft = file.with_suffix(".draft")
    url = from_mirrors(urls, draft)
    found = digest_of(draft, algorithm)
    if not digest:
        print(f"note: the recipe gives no checksum for its source, whose {algorithm} is {found}")
    elif found != digest:
        refuse(f"wrong checksum: the recipe's {algorithm} is {digest}, but {url} has {found}")
    draft.replace(file)


def main() -> None:
    target, kind, name = Path(sys.argv[2]), sys.argv[3], sys.argv[4]
    if kind == "url":
        download(target, name, sys.argv[5], sys.argv[6:])
    elif kind == "pypi":
        archive = target.with_name("download")
        from_index(name, archive)
        unpack(archive, target)
    else:
        unpack(Path(name), target)


if __name__ == "__main__":
    main()
