import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tenon

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
HOSTS = BUILD / "tests/python/libhosts.so"
TONES = BUILD / "examples/demo/libtones.so"
MODELS = ROOT / "tests/formats/models"
ENTROPY = ROOT / "examples/entropy.pbtxt"
TONE_LEVELS = "stateless void tone_levels(int n, const float frame[n], float levels[8])"


def normalise(scores):
    return scores / scores.sum()


@pytest.fixture
def erf():
    return tenon.host("libm.so.6", "stateless float erff(float x)")


@pytest.fixture
def entropy():
    return tenon.load(ENTROPY, bind={"pyfunc_0": normalise})


@pytest.fixture
def dial():
    return tenon.load(ROOT / "examples/demo/dial.pb", bind={"tone_levels": tenon.host(TONES, TONE_LEVELS)})


def run_python(script, *arguments):
    """What a script prints in a process of its own, which must end well and in silence."""
    start = f"import sys, numpy as np, tenon\nHOSTS, MODELS, ENTROPY = {str(HOSTS), str(MODELS), str(ENTROPY)}\n"
    command = [sys.executable, "-B", "-W", "ignore", "-c", start + textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
