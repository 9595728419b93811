"""Compares seeded random layers with ONNX Runtime: check_layers.py [ROUNDS | --fixture]

--fixture writes one round as a model for the C tests, whose outputs are each result and then ONNX Runtime's.
"""

import itertools
import pathlib
import random
import sys

import numpy as np
import onnxruntime
from compare import verdict
from onnx import helper, numpy_helper

FIXTURE = pathlib.Path("tests/formats/onnx/models/compared.onnx")
NEW_OPS = {"Attention", "RotaryEmbedding", "RMSNormalization"}
pick = random.choice


def floats(*shape):
    return np.random.standard_normal(shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.randint(low, high, shape).astype(dtype)


def maybe(value):
    return pick([None, value])


def node(op, inputs, output_count=1, **attrs):
    while inputs[-1] is None:
        inputs.pop()
    return op, inputs, output_count, {name: value for name, value in attrs.items() if value is not None}


def recurrent():
    for op, gates, own in ("RNN", 1, {}), ("GRU", 3, {"linear_before_reset": pick([0, 1])}), ("LSTM", 4, {}):
        direction, units, batch = pick(["forward", "reverse", "bidirectional"]), pick([1, 3, 5]), pick([1, 4])
        sides, width = 1 + (direction == "bidirectional"), gates * units
        inputs = [floats(4, batch, 2), floats(sides, width, 2), floats(sides, width, units) / 2]
        inputs += map(maybe, [floats(sides, 2 * width), integers(1, 5, batch, dtype=np.int32)])
        inputs += [maybe(floats(sides, batch, units)) for _ in range(1 + (op == "LSTM"))]
        if op == "LSTM":
            inputs.append(maybe(floats(sides, 3 * units)))
            own = {"input_forget": pick([0, 1]), "activations": maybe(["Sigmoid", "Softsign", "Relu"] * sides)}
        yield node(op, inputs, 2 + (op == "LSTM"), hidden_size=units, direction=direction, clip=maybe(0.8), **own)


def images():
    x, mode = floats(1, 2, 4, 5), pick(["nearest", "linear", "cubic"])
    scales, sizes = np.float32([1, 1, pick([2, 0.5]), pick([1, 3])]), np.int64([1, 2, pick([3, 7]), pick([2, 9])])
    yield node(
        "Resize",
        [x, None, *pick([[scales], [None, sizes]])],
        mode=mode,
        coordinate_transformation_mode=pick(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        nearest_mode=pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        antialias=pick([0, int(mode != "nearest")]),
    )
    padding, corners = pick(["zeros", "border", "reflection"]), pick([0, 1])
    yield node("GridSample", [x, floats(1, 2, 3, 2) * 1.5], mode=mode, padding_mode=padding, align_corners=corners)
    yield node("AffineGrid", [floats(2, 2, 3), np.int64([2, 1, 2, 3])], align_corners=corners)
    regions = np.sort(floats(2, 2, 2) * 4 + 2, 1).reshape(2, 4)
    yield node("RoiAlign", [x, regions, np.int64([0, 0])], output_width=2, sampling_ratio=pick([0, 2]))
    boxes = [abs(floats(2, 9, 4)), floats(2, 2, 9), np.int64([3]), np.float32([0.2]), maybe(np.float32([0.1]))]
    yield node("NonMaxSuppression", boxes, center_point_box=pick([0, 1]))
    yield node("Col2Im", [floats(1, 8, 6), np.int64([3, 4]), np.int64([2, 2])], strides=[1, 2], pads=[0, 1, 0, 1])


def sequences():
    past = pick([0, 2])
    inputs = [floats(1, 4, 3, 4), floats(1, 2, 3, 4), floats(1, 2, 3, 2), maybe(floats(3, 3 + past))]
    inputs += [floats(1, 2, past, 4), floats(1, 2, past, 2)] if past else []
    yield node("Attention", inputs, 3 if past else 1, is_causal=pick([0, 1]), scale=maybe(0.3))
    inputs = [pick([floats(2, 2, 3, 4), floats(2, 3, 8)]), floats(5, 2), floats(5, 2), integers(0, 5, 2, 3)]
    yield node("RotaryEmbedding", inputs, num_heads=2, interleaved=pick([0, 1]))
    yield node("DFT", [floats(1, 3, 4, pick([1, 2])), maybe(np.int64(5)), maybe(np.int64(1))], inverse=pick([0, 1]))
    signal = pick([floats(1, 16, 1), floats(1, 16)])
    yield node("STFT", [signal, np.int64(5), maybe(floats(6)), np.int64(6)], onesided=pick([0, 1]))
    yield node(pick(["HannWindow", "HammingWindow", "BlackmanWindow"]), [np.int64(7)], periodic=pick([0, 1]))
    yield node("MelWeightMatrix", [*np.int64([pick([3, 5]), 30, 16000]), *np.float32([20, 7600])])


def statistics():
    x = floats(2, 4, 3)
    yield node("InstanceNormalization", [x, floats(4), floats(4)])
    yield node("GroupNormalization", [x, floats(4), floats(4)], num_groups=2)
    yield node("RMSNormalization", [x, floats(3)])
    yield node("LpNormalization", [x], p=pick([1, 2]), axis=pick([0, -1]))
    inputs = [x, integers(0, 4, 2, 3), maybe(abs(floats(4)))]
    yield node("SoftmaxCrossEntropyLoss", inputs, 2, ignore_index=maybe(1), reduction=pick(["none", "sum", "mean"]))


def places():
    x, reduction = floats(3, 4), pick(["add", "mul", "max", "min"])
    yield node("ScatterElements", [x, integers(-3, 3, 2, 3), floats(2, 3)], axis=pick([0, -1]), reduction=reduction)
    yield node("ScatterND", [x, integers(-3, 3, 5, 1), floats(5, 4)], reduction=reduction)
    yield node("Unique", [integers(0, 2, 5, 2)], 4, axis=maybe(pick([0, -1])), sorted=pick([0, 1]))
    pool = {"pool_int64s": [0, 2, 0, 1, 2, 2], "ngram_counts": [0, 2], "ngram_indexes": [3, 1, 0, 2]}
    lengths = {"min_gram_length": pick([1, 2]), "max_gram_length": 2, "max_skip_count": pick([0, 2])}
    yield node("TfIdfVectorizer", [integers(0, 3, 2, 7)], mode="TFIDF", weights=[1.0, 2, 3, 4], **pool, **lengths)


def quantized():
    """The scales are powers of two, so that no result depends on rounding before the last."""

    def levels(*shape):
        return integers(0, 256, *shape, dtype=np.uint8)

    def given(*shape):
        return [levels(*shape), np.float32(pick([0.5, 0.25])), levels()]

    def weights(count, *shape):
        scales = np.float32(2.0 ** integers(-7, -4, count))
        return [integers(-60, 60, *shape, dtype=np.int8), scales, np.zeros(count, np.int8)]

    result, bias = [np.float32(2), levels()], maybe(integers(-999, 999, 2, dtype=np.int32))
    groups = pick([1, 2])
    window = {"group": groups, "pads": [1, 0, 0, 1]}
    yield node("MatMulInteger", [levels(2, 1, 9), levels(9, 2), maybe(levels()), maybe(pick([levels(), levels(2)]))])
    yield node("ConvInteger", [levels(1, 2, 3, 3), levels(2, 2 // groups, 2, 2), maybe(levels()), levels()], **window)
    yield node("QLinearConv", [*given(1, 2, 3, 3), *weights(2, 2, 2 // groups, 2, 2), *result, bias], **window)
    yield node("QLinearMatMul", [*given(2, 5), *weights(2, 5, 2), *result])
    yield node("DynamicQuantizeLinear", [pick([floats(9), abs(floats(9)), 0 * floats(2)])], 3)
    own = {"domain": "com.microsoft"}
    yield node("QGemm", [*given(3, 5), *weights(2, 2, 5), bias], transB=1, alpha=maybe(0.5), **own)
    yield node("QLinearConcat", [np.float32(0.125), levels(), *given(2, 1), *given(2, 2)], axis=1, **own)
    yield node("QLinearGlobalAveragePool", [*given(1, 3, 3, 3), np.float32(0.25), levels()], channels_last=1, **own)
    inputs = [floats(2, 20), levels(3, 2, 8), floats(3, 2), maybe(levels(3))]
    yield node("MatMulNBits", inputs, K=20, N=3, bits=4, block_size=16, **own)


def one_round(seed):
    random.seed(seed)
    np.random.seed(seed)
    return itertools.chain(recurrent(), images(), sequences(), statistics(), places(), quantized())


def as_model(nodes, ports, outputs, constants):
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", ports, map(helper.make_empty_tensor_value_info, outputs), tensors)
    # ONNX Runtime lacks the versions that opset 22 gave to some older ops.
    opset = 23 if any(each.op_type in NEW_OPS for each in nodes) else 21
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def make_case(op, inputs, output_count, attrs):
    """A model whose first input is fed and has unknown dimensions, all its inputs, and ONNX Runtime's results."""
    names = ["" if value is None else f"{op}.x{i}" for i, value in enumerate(inputs)]
    values = {name: np.asarray(value) for name, value in zip(names, inputs) if name}
    (fed, x), *constants = values.items()
    port = helper.make_tensor_value_info(fed, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
    outputs = [f"{op}.y{i}" for i in range(output_count)]
    model = as_model([helper.make_node(op, names, outputs, **attrs)], [port], outputs, dict(constants))
    return model, {fed: x}, onnxruntime.InferenceSession(model.SerializeToString()).run(None, {fed: x})


def write_fixture():
    nodes, outputs, constants = [], [], {}
    for model, feeds, wanted in itertools.starmap(make_case, one_round(0)):
        nodes += model.graph.node
        constants |= feeds | {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        for port, value in zip(model.graph.output, wanted):
            outputs += [port.name, port.name + ".wanted"]
            constants[outputs[-1]] = value
    FIXTURE.write_bytes(as_model(nodes, [], outputs, constants).SerializeToString())


def main():
    onnxruntime.set_default_logger_severity(4)
    if sys.argv[1:] == ["--fixture"]:
        write_fixture()
        return
    count = faults = 0
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 15):
        for layer in one_round(seed):
            kind, message = verdict(*make_case(*layer))
            count += 1
            if kind != "holds":
                faults += 1
                print(f"seed {seed}, {layer[0]} {layer[3]}: {kind} {message}")
    print(f"{count - faults} of {count} random layers agree")
    sys.exit(faults > 0)


main()
