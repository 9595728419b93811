"""The linear algebra ops give what TensorFlow's do, over types, batches, attrs, and empty and singular matrices."""

import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

TENON = str(Path(os.environ.get("BUILD_DIR", "build")) / "tenon")
BOTH = (False, True)
Case = tuple[str, dict[str, Any], dict[str, Any]]
generator = np.random.default_rng(1)

# The outputs whose columns have no one sign or phase.
UP_TO_PHASE = {"Svd": (1, 2), "SelfAdjointEigV2": (1,), "Eig": (1,)}


def random(dtype: Any, *shape: int) -> Any:
    values = generator.normal(size=shape) + 1j * generator.normal(size=shape)
    return np.asarray(values if np.issubdtype(dtype, np.complexfloating) else values.real, dtype)


def square_cases(dtype: Any, batch: tuple[int, ...], n: int) -> Iterator[Case]:
    any_matrix, rhs = random(dtype, *batch, n, n), random(dtype, *batch, n, 2)
    a = any_matrix + np.eye(n, dtype=dtype) * (n + 3)
    for matrix in (a, np.zeros_like(a)):
        for op in ("MatrixDeterminant", "LogMatrixDeterminant", "Lu"):
            yield op, {"input": matrix}, {}
        for adjoint in BOTH:
            yield "MatrixInverse", {"input": matrix}, {"adjoint": adjoint}
            yield "MatrixSolve", {"matrix": matrix, "rhs": rhs}, {"adjoint": adjoint}
    yield "Lu", {"input": any_matrix}, {}
    yield "MatrixSquareRoot", {"input": a}, {}
    yield "Cholesky", {"input": a}, {}
    yield "Svd", {"input": any_matrix}, {}
    for vectors in BOTH:
        yield "SelfAdjointEigV2", {"input": a}, {"compute_v": vectors}
    if np.iscomplexobj(a):
        yield "MatrixLogarithm", {"input": a}, {}
        yield "Eig", {"input": any_matrix}, {"Tout": dtype}
    bands = random(dtype, *batch, min(n, 3), n) / 4
    for lower, adjoint in itertools.product(BOTH, BOTH):
        attrs = {"lower": lower, "adjoint": adjoint}
        yield "MatrixTriangularSolve", {"matrix": a, "rhs": random(dtype, 2, 1, 1, n, 3)}, attrs
        if n:
            main = np.arange(min(n, 3))[:, None] == (0 if lower else min(n, 3) - 1)
            yield "BandedTriangularSolve", {"matrix": bands + (2 * main).astype(dtype), "rhs": rhs}, attrs
    if n:
        diagonals = random(dtype, *batch, 3, n)
        yield "TridiagonalSolve", {"diagonals": diagonals, "rhs": rhs}, {}
        parts = {name: diagonals[..., i : i + 1, :] for i, name in enumerate(("superdiag", "maindiag", "subdiag"))}
        yield "TridiagonalMatMul", {**parts, "rhs": rhs}, {}


def oblong_cases(dtype: Any, batch: tuple[int, ...], rows: int, columns: int) -> Iterator[Case]:
    a, rhs = random(dtype, *batch, rows, columns), random(dtype, *batch, rows, 2)
    for flag in BOTH:
        yield "Qr", {"input": a}, {"full_matrices": flag}
        yield "Svd", {"input": a}, {"compute_uv": flag}
        yield "MatrixSolveLs", {"matrix": a, "rhs": rhs, "l2_regularizer": np.float64(0.5)}, {"fast": flag}


def diagonal_cases() -> Iterator[Case]:
    aligns = ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT", None)
    for align, k in itertools.product(aligns, ((0,), (2,), (-2, 1), (1, 3), (-2, -1), (1, 0), (4,))):
        version, attrs = ("V3", {"align": align}) if align else ("V2", {})
        band = {"k": np.array(k, np.int32), "padding_value": np.float32(9)}
        a = random(np.float32, 2, 3, 4)
        yield "MatrixDiagPart" + version, {"input": a, **band}, attrs
        length = max(min(3 + min(k[-1], 0), 4 - max(k[0], 0)), 0)
        packed = random(np.float32, 2, *([abs(k[1] - k[0]) + 1] if len(k) > 1 else []), length)
        yield "MatrixSetDiag" + version, {"input": a, "diagonal": packed, "k": band["k"]}, attrs
        for rows, columns in ((-1, -1), (3, 4), (-1, 7), (7, 7)):
            sides = {"num_rows": np.int32(rows), "num_cols": np.int32(columns)}
            yield "MatrixDiag" + version, {"diagonal": packed, **sides, **band}, attrs


def cases() -> Iterator[Case]:
    for dtype in (np.float32, np.float64, np.complex64, np.complex128):
        for batch, n in (((), 0), ((), 1), ((2, 3), 4), ((3,), 13), ((), 70)):
            yield from square_cases(dtype, batch, n)
        for batch, rows, columns in (((2,), 5, 3), ((), 3, 5), ((), 50, 9), ((), 1, 40), ((), 300, 45), ((), 45, 300)):
            yield from oblong_cases(dtype, batch, rows, columns)
    yield from diagonal_cases()


def run_tenon(op: str, inputs: dict[str, Any], attrs: dict[str, Any], count: int) -> list[Any] | None:
    graph = tf.compat.v1.GraphDef()
    for name, value in inputs.items():
        constant = graph.node.add(name=name, op="Const")
        constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
        constant.attr["dtype"].type = constant.attr["value"].tensor.dtype
    declared = tf.compat.v1.get_default_graph().op_def_for_type(op)
    node = graph.node.add(name="op", op=op, input=[argument.name for argument in declared.input_arg])
    for name, value in attrs.items():
        if isinstance(value, bool):
            node.attr[name].b = value
        elif isinstance(value, str):
            node.attr[name].s = value.encode()
        else:
            node.attr[name].type = tf.as_dtype(value).as_datatype_enum
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "model.pb").write_bytes(graph.SerializeToString())
        command = [TENON, "run", f"{folder}/model.pb", "--save", f"{folder}/out"]
        done = subprocess.run(command + [f"--output=op:{i}" for i in range(count)], capture_output=True, check=False)
        assert done.returncode in (0, 1) and b"illegal value" not in done.stdout + done.stderr, done
        return None if done.returncode else [np.load(path) for path in sorted((folder / "out").glob("*.npy"))]


def agrees(op: str, inputs: dict[str, Any], attrs: dict[str, Any]) -> bool:
    try:
        expected = [tensor.numpy() for tensor in tf.nest.flatten(getattr(tf.raw_ops, op)(**inputs, **attrs))]
    except tf.errors.InvalidArgumentError:
        return run_tenon(op, inputs, attrs, 1) is None
    if False in (attrs.get("compute_v"), attrs.get("compute_uv")):
        expected = expected[:1]
    got = run_tenon(op, inputs, attrs, len(expected))
    if got is None:
        return False
    has_our_signs = op == "Svd" and not np.iscomplexobj(inputs["input"]) and inputs["input"].shape[-1] < 16
    for i, pair in enumerate(zip(got, expected, strict=True)):
        ours, theirs = map(np.abs, pair) if i in UP_TO_PHASE.get(op, ()) and not has_our_signs else pair
        tolerance = 2e-3 if theirs.real.itemsize == 4 else 1e-9
        finite = np.isfinite(theirs)
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype) or (np.isfinite(ours) != finite).any():
            return False
        if not np.allclose(ours[finite], theirs[finite], tolerance, tolerance):
            return False
    return True


def main() -> None:
    tried = list(cases())
    wrong = [
        f"{op} {[(value.dtype.name, value.shape) for value in inputs.values()]} {attrs}"
        for op, inputs, attrs in tried
        if not agrees(op, inputs, attrs)
    ]
    assert not wrong, "\n".join(wrong)
    print(f"{len(tried)} cases of linear algebra agree with TensorFlow")


if __name__ == "__main__":
    main()
