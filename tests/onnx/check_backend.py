"""Runs the tests that come with the onnx package: check_backend.py [REGEX [FORM]...]

Each also runs with less or more known before the run, since an op is built differently then. Those that hold as they
are must hold with any dimensions and with constant arguments; with any rank they may be refused.
"""

import collections
import concurrent.futures
import os
import pathlib
import re
import sys

import onnx
from compare import verdict
from onnx import numpy_helper

LEAST_HOLDING = 1350
RANDOM_OR_TRAINING = "training|gradient|adagrad|adam|momentum|bernoulli|random"
# These expect -236 to wrap around to 20. The specification saturates, and so does ONNX Runtime.
MISTAKEN = "qlinearmatmul_.D_int8"
LAST_TYPE_OF_NPY = onnx.TensorProto.COMPLEX128


def as_written(graph, feeds):
    pass


def any_dimensions(graph, feeds):
    for port in graph.input:
        # The length of a list of axes, sizes or scales tells a rank.
        if port.name in feeds and feeds[port.name].ndim > 1:
            for dim in port.type.tensor_type.shape.dim:
                dim.Clear()


def any_rank(graph, feeds):
    for port in graph.input:
        port.type.tensor_type.ClearField("shape")


def constant_arguments(graph, feeds):
    for name in list(feeds)[1:]:
        graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))


FORMS = {form.__name__: form for form in (as_written, any_dimensions, constant_arguments, any_rank)}


def arrays(folder, kind, count):
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")) for i in range(count)]


def run(folder, form):
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    if not all(0 < port.type.tensor_type.elem_type <= LAST_TYPE_OF_NPY for port in [*graph.input, *graph.output]):
        return None
    names = [port.name for port in graph.input if all(port.name != given.name for given in graph.initializer)]
    feeds = dict(zip(names, arrays(folder, "input", len(names))))
    FORMS[form](graph, feeds)
    return verdict(model, feeds, arrays(folder, "output", len(graph.output)))


def main():
    pattern = sys.argv[1] if sys.argv[1:] else ""
    paths = sorted((pathlib.Path(onnx.__file__).parent / "backend/test/data").glob("*/*/model.onnx"))
    folders = [p.parent for p in paths if re.search(pattern, p.parent.name)]
    folders = [folder for folder in folders if not re.search(f"{RANDOM_OR_TRAINING}|{MISTAKEN}", folder.name)]
    has_failed = False
    for form in sys.argv[2:] or FORMS:
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            results = {f: r for f, r in zip(folders, pool.map(run, folders, [form] * len(folders))) if r}
        counts = collections.Counter(kind for kind, _ in results.values())
        allowed = ("holds", "refused") if form in ("as_written", "any_rank") else ("holds",)
        for folder, (kind, message) in results.items():
            has_failed |= kind not in allowed
            if kind not in allowed or (pattern and kind != "holds"):
                print(f"{folder.name}, {form}: {kind} {message[:200]}")
        print(form, dict(counts), flush=True)
        if form == "as_written":
            has_failed |= not pattern and counts["holds"] < LEAST_HOLDING
            folders = [folder for folder, (kind, _) in results.items() if kind == "holds"]
    sys.exit(has_failed)


main()
