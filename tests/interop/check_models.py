"""Checks model files in both directions: Tenon runs what TensorFlow wrote, and TensorFlow runs what Tenon wrote."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
import zoo

BUILD = Path(os.environ.get("BUILD_DIR", "build"))
SAVER = BUILD / "tests/interop/saver"
FORMATS = ("saved", "saved.pb", "saved.pbtxt")


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode or done.stderr:
        raise AssertionError(done.stderr)
    return done.stdout


def run_in_tenon(path: Path, inputs: zoo.Arrays, scratch: Path) -> zoo.Arrays:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    arguments = []
    for number, (key, value) in enumerate(inputs.items()):
        np.save(folder / f"{number}.npy", value)
        arguments += ["--input", f"{key}={folder}/{number}.npy"]
    run(BUILD / "tenon", "run", path, "--repeat", str(zoo.CALLS), "--save", folder / "out", *arguments)
    return {file.stem: np.load(file) for file in (folder / "out").glob("*.npy")}


def run_eagerly(path: Path, inputs: zoo.Arrays) -> zoo.Arrays:
    loaded = tf.saved_model.load(str(path))
    tensors = {key: tf.constant(value) for key, value in inputs.items()}
    answers = [loaded.signatures["serving_default"](**tensors) for _ in range(zoo.CALLS)]
    return {key: value.numpy() for key, value in answers[-1].items()}


def run_saved_graph_def(path: Path, inputs: zoo.Arrays) -> zoo.Arrays:
    marker = next(node for node in zoo.read_graph_def(path).node if "_signature" in node.attr)

    def ports(attr: str) -> dict[str, str]:
        texts = [text.decode() for text in marker.attr[attr].list.s]
        return dict(zip(texts[::2], texts[1::2], strict=True))

    return zoo.run_in_session(path, {ports("_inputs")[key]: value for key, value in inputs.items()}, ports("_outputs"))


def assert_agree(got: zoo.Arrays, expected: zoo.Arrays, who: str) -> None:
    assert got.keys() == expected.keys(), f"{who}: {sorted(got)} for {sorted(expected)}"
    for key, value in expected.items():
        a, b = np.asarray(got[key]), np.asarray(value)
        assert a.shape == b.shape, f"{who}: {key} has the shape {a.shape}, not {b.shape}"
        if b.dtype.kind in "OS":
            assert a.astype("S").tolist() == b.astype("S").tolist(), f"{who}: {key}"
        else:
            np.testing.assert_allclose(a.astype(complex), b.astype(complex), 1e-4, 1e-5, err_msg=f"{who}: {key}")


def check_saved(paths: list[Path], inputs: zoo.Arrays, expected: zoo.Arrays, scratch: Path) -> None:
    for path in paths:
        assert_agree(run_in_tenon(path, inputs, scratch), expected, f"Tenon on {path.name}")
        if path.is_dir():
            assert_agree(zoo.run_in_session(path, inputs), expected, "a session on the SavedModel")
            assert_agree(run_eagerly(path, inputs), expected, "tf.saved_model.load")
        else:
            assert_agree(run_saved_graph_def(path, inputs), expected, f"a session on {path.name}")


def check_model(model: zoo.Model, scratch: Path) -> None:
    original = scratch / model.name
    inputs = model.make(original)
    expected = zoo.run_in_session(original, inputs)
    assert_agree(run_in_tenon(original, inputs, scratch), expected, "Tenon")
    paths = [scratch / name for name in FORMATS]
    run(SAVER, "model", original, *paths)
    check_saved(paths, inputs, expected, scratch)


def check_traced(scratch: Path) -> None:
    """The function of tests/formats/traced.c, against the same written with NumPy."""
    paths = [scratch / name for name in FORMATS]
    run(SAVER, "traced", *paths)
    for sign in (1, -1):
        x = sign * np.array([[1, 2], [3, 4]], np.float32)
        looped = x @ np.linalg.matrix_power(np.array([[0.5, 1], [-1, 0.25]]), 3)
        chosen = looped + np.array([10, 20]) if sign > 0 else -looped
        expected = {"output_0": chosen, "output_1": 100 + 3 * zoo.CALLS + (zoo.CALLS - 1) * 1000}
        check_saved(paths, {"x": x}, expected, scratch)


def main() -> int:
    checks: dict[str, Callable[[Path], None]] = {model.name: partial(check_model, model) for model in zoo.MODELS}
    checks["traced"] = check_traced
    failures = 0
    for name in sys.argv[1:] or checks:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                checks[name](Path(scratch))
                print(f"ok      {name}", flush=True)
            except (AssertionError, ValueError, tf.errors.OpError) as error:
                failures += 1
                print(f"FAILED  {name}: {error}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
