"""The files behind hosts and models: their bytes for a pickle, and files again at the other end."""

import hashlib
import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from . import _core
from ._values import Error

Made = TypeVar("Made")
Stamp = tuple[int, int, int] | None
SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
# How ONNX's protobuf begins the entry {key: "location", value: ...} of a tensor's external data, up to its length.
LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def blank(kind: type[Made]) -> Made:
    """Unpickling fills it afterwards, so that a callback may refer to its own model."""
    return kind.__new__(kind)


def stamp_of(path: str | Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def changed(path: str | Path) -> Error:
    return Error(f"'{path}' has changed or gone since it was loaded, and is needed again", "failed precondition")


# The loader keeps the first library that it met at a path.
_library_stamps: dict[str, Stamp] = {}
_restored_libraries: dict[bytes, str] = {}


def note_library(library: str) -> None:
    if "/" in library and library not in _library_stamps:
        _library_stamps[library] = stamp_of(library)


def read_library(library: str) -> bytes | None:
    """None for a bare name, which each machine's loader finds."""
    if "/" not in library:
        return None
    stamp = stamp_of(library)
    if stamp is None or stamp != _library_stamps.get(library, stamp):
        raise changed(library)
    return Path(library).read_bytes()


def restore_library(library: str, code: bytes | None) -> str:
    """The same path if it has that code here, else a file in memory, which stays as loaded libraries do."""
    try:
        if code is None or read_library(library) == code:
            return library
    except (Error, OSError):
        pass
    assert code is not None
    digest = hashlib.sha256(code).digest()
    if digest not in _restored_libraries:
        descriptor = _core.memory_file()
        with open(descriptor, "wb", closefd=False) as file:
            file.write(code)
        _restored_libraries.setdefault(digest, f"/proc/self/fd/{descriptor}")
    return _restored_libraries[digest]


def _remove_own(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


class Source:
    """A model's bytes, or its path and how its files were when it was loaded."""

    def __init__(self, origin: str | bytes) -> None:
        self.origin = origin
        self.time = time.time_ns()
        self.stamps = self._stamp()

    def _stamp(self) -> dict[Path, Stamp]:
        """The model's own file comes first."""
        if isinstance(self.origin, bytes):
            return {}
        path = Path(self.origin)
        if os.path.isdir(path):
            path = next((path / name for name in SAVED_MODEL_NAMES if os.path.exists(path / name)), path)
        paths = [path]
        for part in ("variables", "assets") if path.name in SAVED_MODEL_NAMES else ():
            paths += sorted(Path(root, name) for root, _, names in os.walk(path.parent / part) for name in names)
        return {path: stamp_of(path) for path in paths}

    def check(self) -> None:
        now = self._stamp()
        for path in self.stamps | now:
            if now.get(path) != self.stamps.get(path):
                raise changed(path)

    def for_loading(self) -> tuple[bytes, bool]:
        return os.fsencode(self.origin), isinstance(self.origin, str)

    def _external_data(self, folder: Path, data: bytes) -> Iterator[Path]:
        for found in LOCATION.finditer(data):
            length = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(found[1]))
            name = data[found.end() : found.end() + length]
            path = folder / os.fsdecode(name)
            if b"\0" not in name and os.path.isfile(path):
                if path.stat().st_ctime_ns > self.time:
                    raise changed(path)
                yield path

    def read(self) -> bytes | dict[str, bytes]:
        """One file's bytes; or those of several by their names, with the model's own first."""
        if isinstance(self.origin, bytes):
            return self.origin
        self.check()
        own, *others = self.stamps
        data = own.read_bytes()
        if own.name not in SAVED_MODEL_NAMES:
            others = sorted(set(self._external_data(own.parent, data)))
        contents = {own.name: data}
        for path in others:
            if _is_inside(path, own.parent) and path.is_file():
                contents[os.path.relpath(path, own.parent)] = path.read_bytes()
        return contents if len(contents) > 1 or own.name in SAVED_MODEL_NAMES else data

    @classmethod
    def restore(cls, contents: bytes | dict[str, bytes]) -> "Source":
        """Several files go to a temporary folder, which lasts as long as the source: assets are read late."""
        if isinstance(contents, bytes):
            return cls(contents)
        source = blank(cls)
        folder = tempfile.mkdtemp(prefix="tenon-")
        weakref.finalize(source, _remove_own, folder, os.getpid())
        for name, data in contents.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        cls.__init__(source, os.path.join(folder, next(iter(contents))))
        return source
