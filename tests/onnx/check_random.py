"""Compares seeded random nodes with ONNX Runtime, for settings that ONNX's tests lack: check_random.py [COUNT]"""

import random
import sys

import numpy as np
import onnxruntime
from compare import verdict
from onnx import helper, numpy_helper

pick, between = random.choice, random.randint


def floats(*shape):
    return np.array([random.gauss(0, 1) for _ in range(int(np.prod(shape)))], np.float32).reshape(shape)


def some(count, low, high):
    return [between(low, high) for _ in range(count)]


def window(rank, dilates=True):
    sizes = some(rank, 1, 3)
    attrs = {"kernel_shape": sizes, "strides": some(rank, 1, 3)}
    if between(0, 2) == 0:
        # ONNX Runtime shifts a window that is smaller than its stride, where ONNX's own reference does not.
        strides = [min(pair) for pair in zip(sizes, attrs["strides"])]
        return attrs | {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"]), "strides": strides}
    attrs["pads"] = [between(0, size - 1) for size in sizes * 2]
    return attrs | ({"dilations": some(rank, 1, 2)} if dilates and between(0, 1) else {})


def convolution():
    rank, groups, inputs, outputs = between(1, 3), pick([1, 1, 2, 3]), between(1, 3), between(1, 3)
    attrs = window(rank) | {"group": groups}
    x, bias = floats(between(1, 2), groups * inputs, *some(rank, 5, 8)), [floats(groups * outputs)][: between(0, 1)]
    if between(0, 1):
        return "Conv", [x, floats(groups * outputs, inputs, *attrs["kernel_shape"]), *bias], 1, attrs
    if "pads" in attrs:
        attrs["output_padding"] = [between(0, stride - 1) for stride in attrs["strides"]]
    return "ConvTranspose", [x, floats(groups * inputs, outputs, *attrs["kernel_shape"]), *bias], 1, attrs


def pool():
    rank, op = between(1, 3), pick(["MaxPool", "AveragePool", "LpPool"])
    attrs = window(rank)
    if "pads" in attrs:
        attrs["ceil_mode"] = between(0, 1)
    # In three dimensions, ONNX Runtime counts the padding of the wrong axis for a window that overhangs.
    if op == "AveragePool" and not (rank == 3 and attrs.get("ceil_mode")):
        attrs["count_include_pad"] = between(0, 1)
    if op == "MaxPool":
        attrs["storage_order"] = between(0, 1)
    return op, [floats(between(1, 2), 2, *some(rank, 5, 9))], between(1, 2) if op == "MaxPool" else 1, attrs


def pad():
    x, mode = floats(*some(between(1, 3), 4, 5)), pick(["constant", "reflect", "edge", "wrap"])
    return "Pad", [x, np.array(some(2 * x.ndim, -1 if mode == "constant" else 0, 2))], 1, {"mode": mode}


def slices():
    x = floats(*some(3, 1, 5))
    axes = [axis - pick([0, 3]) for axis in random.sample(range(3), between(1, 3))]
    ends = [[pick([between(-6, 6), 2**62, -(2**62)]) for _ in axes] for _ in range(2)]
    return "Slice", [x, *map(np.array, (*ends, axes, [pick([1, 2, -1, -3]) for _ in axes]))], 1, {}


def product():
    shapes = [[*[pick([1, 2]) for _ in range(between(0, 2))], *pair] for pair in ([3, 4], [4, 5])]
    return "MatMul", [floats(*pick([shape, shape, [4]])) for shape in shapes], 1, {}


def contraction():
    equation = pick(["ab,bc,cd->da", "ab, bc ,ca", "...ab,...bc,c->...a", "ba,bc"])
    terms = equation.split("->")[0].replace("...", "z").split(",")
    return "Einsum", [floats(*[3] * len(term.strip())) for term in terms], 1, {"equation": equation}


def selection():
    x, axis = floats(3, 4, 5).round(), between(-3, 2)
    if between(0, 1):
        return "TopK", [x, np.array([between(1, 3)])], 2, {"axis": axis, "largest": between(0, 1)}
    shape = some(3, 1, 3)
    return "GatherElements", [x, np.array(some(int(np.prod(shape)), -3, 2)).reshape(shape)], 1, {"axis": axis}


def make_model(op, inputs, output_count, attrs):
    names, outputs = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(output_count)]
    fed, is_vague = pick([1, len(inputs)]), between(0, 1)
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if is_vague else x.shape
        )
        for name, x in zip(names[:fed], inputs)
    ]
    constants = [numpy_helper.from_array(x, name) for name, x in zip(names[fed:], inputs[fed:])]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph([helper.make_node(op, names, outputs, **attrs)], op, ports, results, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    return model, dict(zip(names[:fed], inputs))


def main():
    onnxruntime.set_default_logger_severity(4)
    count, faults = int(sys.argv[1]) if sys.argv[1:] else 600, 0
    for seed in range(count):
        random.seed(seed)
        node = pick([convolution, convolution, pool, pool, pad, slices, product, contraction, selection])()
        model, feeds = make_model(*node)
        kind, message = verdict(model, feeds, onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))
        if kind != "holds":
            faults += 1
            shown = [x.tolist() if x.dtype == np.int64 and x.ndim == 1 else x.shape for x in node[1]]
            print(f"seed {seed}, {node[0]} {shown} {node[3]}: {kind} {message}")
    print(f"{count - faults} of {count} random nodes agree")
    sys.exit(faults > 0)


main()
