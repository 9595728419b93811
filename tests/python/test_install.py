"""pip on the sources. They are copied, and so are the objects that are built already, so that little is compiled."""

import os
import subprocess
import sys
import tarfile

import pytest
from conftest import BUILD, ROOT

import tenon

pytest.importorskip("pip")
PIP = [
    sys.executable,
    "-m",
    "pip",
    "--disable-pip-version-check",
    "install",
    "--no-index",
    "--no-deps",
    "--no-cache-dir",
]
# What `make test-python` sets for itself.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "MAKELEVEL", "BUILD")}
STEM = f"tenon-{tenon.__version__}"


def run(*command, cwd=None, **variables):
    environment = ENVIRONMENT | {key: str(value) for key, value in variables.items()}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    script = "import sys, tenon_build; tenon_build.build_sdist(sys.argv[1])"
    run(sys.executable, "-B", "-c", script, folder, cwd=ROOT, PYTHONPATH="python/backend")
    return folder / f"{STEM}.tar.gz"


@pytest.fixture
def sources(sdist, tmp_path):
    run("tar", "-xzf", sdist, cwd=tmp_path)
    return tmp_path / STEM


def install(source, tmp_path, **variables):
    build = tmp_path / "build"
    build.mkdir()
    run("cp", "-r", BUILD / "generated", BUILD / "obj", build)
    # Dated ahead, since pip makes fresh copies of the sources.
    run("find", build, "-type", "f", "-exec", "touch", "--date=tomorrow 12:00", "{}", "+")
    run("find", build, "-name", "*.d", "-delete")
    target = tmp_path / "site packages"
    run(*PIP, "--target", target, source, BUILD=build, **variables)
    run("rm", "-r", build)
    script = "import tenon; print(tenon.__file__, tenon.host('libm.so.6', 'double sqrt(double x)')(9))"
    assert run(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=target) == f"{target}/tenon/__init__.py 3.0\n"
    return target


def test_pip_installs_from_the_sdist(sdist, tmp_path):
    with tarfile.open(sdist) as archive:
        assert b"Requires-Dist: numpy" in archive.extractfile(f"{STEM}/PKG-INFO").read()
    target = install(sdist, tmp_path)
    assert tenon.__version__ in run(target / "bin/tenon", "--version", PYTHONPATH=target)
    built = {path.name for path in (BUILD / "python/tenon").iterdir() if path.is_file()}
    assert built <= {path.name for path in (target / "tenon").iterdir()}


def test_pip_installs_from_a_git_url_without_what_cannot_be_built(sources, tmp_path):
    (sources / "PKG-INFO").unlink()
    with open(sources / "ops/text/pack.mk", "a") as file:
        print("PACK_LIBS_text := -lnonesuch", file=file)
    run("git", "init", cwd=sources)
    run("git", "add", ".", cwd=sources)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=sources)
    target = install(f"git+{sources.as_uri()}", tmp_path)
    assert not (target / "tenon/libtenon_text.so").exists()


def test_a_missing_system_package_is_named(sources, tmp_path):
    environment = ENVIRONMENT | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    command = [*PIP, "--target", tmp_path / "target", "."]
    result = subprocess.run(command, cwd=sources, env=environment, capture_output=True, text=True)
    assert result.returncode and "apt-get install libffi-dev libprotobuf-c-dev" in result.stderr
