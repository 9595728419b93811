"""Runs an ONNX model through the command, and compares its outputs."""

import os
import pathlib
import re
import subprocess
import tempfile

import numpy as np

TENON = os.environ.get("BUILD_DIR", "build") + "/tenon"


def storable(array):
    return np.char.encode(array.astype(str)) if array.dtype.kind in "OU" else array


def is_close(got, wanted):
    if got.shape != wanted.shape or got.dtype.kind != wanted.dtype.kind:
        return False
    if wanted.dtype.kind not in "fc":
        return (wanted.dtype.kind == "S" or got.dtype == wanted.dtype) and np.array_equal(got, wanted)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    slack = 1e-3 if wanted.dtype == np.float16 else 1e-5 + 2e-6 * largest
    return got.dtype == wanted.dtype and np.allclose(got, wanted, rtol=1e-3, atol=slack, equal_nan=True)


def verdict(model, feeds, wanted):
    """Gives "holds", "refused", "wrong" or "crashed", and the command's message."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        command = [TENON, "run", folder / "model.onnx", "--save", folder / "out"]
        for number, (key, value) in enumerate(feeds.items()):
            np.save(folder / f"{number}.npy", storable(value))
            command += ["--input", f"{key}={folder}/{number}.npy"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
        if done.returncode:
            return "refused" if done.returncode == 1 else "crashed", " ".join(done.stderr.split())
        for port, value in zip(model.graph.output, wanted):
            if not is_close(np.load(folder / "out" / (re.sub("[/:]", "_", port.name) + ".npy")), storable(value)):
                return "wrong", port.name
        return "holds", ""
