"""The build back end (PEP 517). It drives make, and needs nothing but Python's own library.

BUILD, CC, CFLAGS and make's other variables are taken from the environment.
"""

import base64
import hashlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

# Each with the Debian package that has it.
PROGRAMS = {"make": "build-essential", "pkg-config": "pkg-config", "protoc-c": "protobuf-c-compiler"}
MODULES = {"libffi": "libffi-dev", "libprotobuf-c": "libprotobuf-c-dev", "openblas": "libopenblas-dev"}
EXTRAS = {
    "libtenon_text.so": "the text ops (libre2-dev libicu-dev libfarmhash-dev)",
    "libtenon_image.so": "the image ops (libjpeg-dev libpng-dev)",
    "libtenon_onednn.so": "oneDNN's engines (libdnnl-dev)",
    "tenon": "the command (libnghttp2-dev)",
}

# The command finds the libraries beside it, so it lies in the package, which this does not import.
LAUNCHER = b"""#!python
import importlib.util, os, signal, sys

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(importlib.util.find_spec("tenon").origin), "tenon"), ["tenon", *sys.argv[1:]])
"""


def _version() -> str:
    found = re.search(r"^VERSION := (\S+)$", Path("Makefile").read_text(), re.MULTILINE)
    assert found, "the Makefile sets no VERSION"
    return found[1]


def _metadata() -> bytes:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {project['name']}",
        f"Version: {_version()}",
        f"Summary: {project['description']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*lines, "", ""]).encode() + Path(project["readme"]).read_bytes()


def _check_system() -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")[0]
    programs = {compiler: "build-essential"} | PROGRAMS
    missing = {name: package for name, package in programs.items() if not shutil.which(name)}
    for module, package in MODULES.items():
        if "pkg-config" in missing or subprocess.run(["pkg-config", "--exists", module]).returncode:
            missing[module] = package
    if not Path(sysconfig.get_paths()["include"], "Python.h").exists():
        missing["Python.h"] = "python3-dev"
    if missing:
        packages = " ".join(dict.fromkeys(missing.values()))
        sys.exit(f"Tenon cannot be built without {', '.join(missing)}. On Debian or Ubuntu: apt-get install {packages}")


def _make(build: str, *arguments: str) -> bool:
    # With CI set, a new compiler's warning would be an error.
    command = ["make", f"BUILD={build}", f"PYTHON={shlex.quote(sys.executable)}", "CI=", *arguments]
    return subprocess.run(command, env={"CFLAGS": "-O2"} | dict(os.environ)).returncode == 0


def _build_package() -> Path:
    _check_system()
    build = os.environ.get("BUILD") or "build-wheel"
    _make(build, "--keep-going", "python-extras")
    if not _make(build, "python", "SKIP_UNBUILT=1"):
        sys.exit("Tenon could not be built; make has said why above.")
    package = Path(build, "python", "tenon")
    for name, what in EXTRAS.items():
        if not (package / name).exists():
            print(f"Tenon is built without {what}.", file=sys.stderr)
    return package


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def _publish(draft: Path, name: str) -> str:
    draft.replace(draft.with_name(name))
    return name


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    package = _build_package()
    stem = f"tenon-{_version()}"
    tag = "cp311-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    files = {f"tenon/{path.name}": path.read_bytes() for path in sorted(package.iterdir()) if path.is_file()}
    if "tenon/tenon" in files:
        files[f"{stem}.data/scripts/tenon"] = LAUNCHER
    about = f"Wheel-Version: 1.0\nGenerator: tenon_build\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files[f"{stem}.dist-info/METADATA"] = _metadata()
    files[f"{stem}.dist-info/WHEEL"] = about.encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join([*(_record_line(*file) for file in files.items()), f"{record},,\n"]).encode()

    draft = Path(wheel_directory, f".{stem}.whl.part")
    with zipfile.ZipFile(draft, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.endswith("/tenon") else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED, 1)
    return _publish(draft, f"{stem}-{tag}.whl")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    folder = Path(metadata_directory, f"tenon-{_version()}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_bytes(_metadata())
    return folder.name


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    """The archive of `make dist`, with a PKG-INFO."""
    stem = f"tenon-{_version()}"
    about = tarfile.TarInfo(f"{stem}/PKG-INFO")
    metadata = _metadata()
    about.size = len(metadata)
    draft = Path(sdist_directory, f".{stem}.tar.gz.part")
    with tempfile.TemporaryDirectory() as build:
        if not _make(build, "dist"):
            sys.exit("The archive could not be made; make has said why above.")
        with tarfile.open(Path(build, f"{stem}.tar.gz")) as sources, tarfile.open(draft, "w:gz") as sdist:
            for member in sources:
                about.mtime = member.mtime
                if member.name != about.name:
                    sdist.addfile(member, sources.extractfile(member) if member.isfile() else None)
            sdist.addfile(about, io.BytesIO(metadata))
    return _publish(draft, f"{stem}.tar.gz")
