"""Times calls from Python: a host beside ctypes, and a keyword model beside ONNX Runtime where that is installed.

The model has the layers of the smallest keyword spotter, a DNN of 250, 144, 144, 144 and 12 units, with random weights.
Each row is the best of many short runs, taken in turns with its baseline, on one thread.
"""

import ctypes
import importlib.util
import itertools
import timeit
from typing import Any

import numpy as np

import tenon

UNITS = (250, 144, 144, 144, 12)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A protobuf message from its numbered fields."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def keyword_model() -> bytes:
    """As ONNX, with the field numbers of onnx.proto."""
    random = np.random.default_rng(0)

    def weight(name: str, *shape: int) -> tuple[int, bytes]:
        values = random.normal(0, 0.1, shape).astype("<f4")
        return 5, message(*((1, extent) for extent in shape), (2, 1), (8, name), (9, values.tobytes()))

    def node(op_type: str, output: str, *inputs: str) -> tuple[int, bytes]:
        return 1, message(*((1, name) for name in inputs), (2, output), (4, op_type))

    def port(name: str, units: int) -> bytes:
        shape = message((1, message((1, 1))), (1, message((1, units))))
        return message((1, name), (2, message((1, message((1, 1), (2, shape))))))

    fields = [(2, b"keywords"), (11, port("x0", UNITS[0])), (12, port(f"x{len(UNITS) - 1}", UNITS[-1]))]
    for i, (before, after) in enumerate(itertools.pairwise(UNITS)):
        fields += [weight(f"w{i}", before, after), weight(f"b{i}", after)]
        fields += [node("Gemm", f"y{i}", f"x{i}", f"w{i}", f"b{i}")]
        fields += [node("Softmax" if after == UNITS[-1] else "Relu", f"x{i + 1}", f"y{i}")]
    return message((1, 8), (7, message(*fields)), (8, message((2, 17))))


def race(what: str, ours: str, rival: str, theirs: str, count: int, **names: Any) -> None:
    timers = [timeit.Timer(statement, globals=names) for statement in (ours, theirs)]
    rounds = [[timer.timeit(count) / count * 1e6 for timer in timers] for _ in range(200)]
    own, other = np.min(rounds, axis=0)
    print(f"{what:32} {own:8.3f} us   {rival:14} {other:8.3f} us   ratio {own / other:.2f}")


def race_hosts() -> None:
    erf = tenon.host("libm.so.6", "stateless float erff(float x)")
    foreign = ctypes.CDLL("libm.so.6").erff
    foreign.argtypes = [ctypes.c_float]
    foreign.restype = ctypes.c_float
    assert erf(0.5) == foreign(0.5)
    race("a host on a scalar", "erf(0.5)", "ctypes", "foreign(0.5)", 5000, erf=erf, foreign=foreign)


def race_models() -> None:
    import onnxruntime

    data = keyword_model()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    model = tenon.load(data)
    x = {"x0": np.random.default_rng(1).normal(size=(1, UNITS[0])).astype(np.float32)}
    np.testing.assert_allclose(model.run(x)["x4"], session.run(None, x)[0], rtol=1e-4)
    names = {"model": model, "session": session, "x": x}
    race("model.run, keywords DNN", "model.run(x)", "ONNX Runtime", "session.run(None, x)", 200, **names)


if __name__ == "__main__":
    race_hosts()
    if importlib.util.find_spec("onnxruntime"):
        race_models()
    else:
        print("The row of models needs onnxruntime.")
