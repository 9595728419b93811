"""What the tests of the ops for TensorFlow and PyTorch share."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

import tenon

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(tenon.__file__).with_name("tenon"))
ERF = "stateless float erff(float x)"
DOT = "stateless float dot(int n, const float a[n], const float b[n])"
DOT_GRADIENT = (
    "stateless void dot_gradient(int n, const float a[n], const float b[n], float dy, float da[n], float db[n])"
)
WEIGH = (
    "stateless double weigh(double x, double by = @by, const char *word = @word, const int terms[2] = @terms,"
    " int is_negative = @negative)"
)
RUNNING_SUM = "stateless void running_sum(int n, const float x[n], float y[n])"
POSITIVES = "stateless int positives(int n, const float x[n], float y[return <= n])"
SCALE = "stateless float scale(float x)"

_folder = tempfile.TemporaryDirectory()


def import_tensorflow():
    tf = pytest.importorskip("tensorflow")
    # conda-forge's build of 2.19 crashes in this, whatever the model.
    pytest.importorskip("tensorflow.python.saved_model.fingerprinting_utils").write_fingerprint = lambda *_: None
    return tf


@functools.cache
def library(factor=2):
    path = f"{_folder.name}/libhosts{factor}.so"
    source = Path(__file__).with_name("framework_hosts.c")
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-shared", "-fPIC", f"-DFACTOR={factor}", source, "-o", path], check=True)
    return path


def own(prototype, factor=2):
    return tenon.host(library(factor), prototype)


def libm(prototype):
    return tenon.host("libm.so.6", prototype)


def command(*arguments):
    """The exit status, and all that was printed."""
    done = subprocess.run([COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


def run_manual(*headings):
    """Runs the blocks under those headings of the manual, in the working directory. A shell's lines start with '$ '."""
    sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/training.md").read_text(), re.M | re.S))
    blocks = [block for heading in headings for block in re.findall(r"```(\w+)\n(.*?)```", sections[heading], re.S)]
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
            continue
        for line, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text.replace("\\\n", ""), re.M):
            path = f"{Path(COMMAND).parent}:{os.environ['PATH']}"
            done = subprocess.run(f"{line} 2>&1", shell=True, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE)
            pattern = re.escape(expected).replace(re.escape("...\n"), r"(.*\n)*")
            assert re.fullmatch(pattern, done.stdout.decode()), f"{line}\n{done.stdout.decode()}"
    return names
