"""Writes the small models of tests/formats/onnx, and the seeds of the fuzz target. It needs the onnx package."""

import pathlib

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = pathlib.Path("tests/formats/onnx/models")
SEEDS = ("names", "custom", "control", "functions", "layers", "sequences", "external")

MODELS = {
    "names": """(float[N, 2] "in:0", float[2] offset) => (float[N, 2] "out put", float[N, 1] left)
        <float[2, 2] w = {1, 2, 3, 4}, float[2] offset = {10, 20}> {
        ["/fc/Gemm"] "/fc/Gemm_output_0" = Gemm<transB = 1>("in:0", w, offset)
        [left] left, "right:7" = Split<axis = 1, num_outputs = 2>("/fc/Gemm_output_0")
        [swap] "out put" = Concat<axis = -1>("right:7", left) }""",
    "custom": """(float[N] x) => (float[N] y) {
        half = Neg(x)
        [scale] scaled = example.Ldexp<exponent = 3>(half)
        [twin] same = example.Relu6(scaled)
        [saved] root = tenon.HostCall<name = "cbrtf", prototype = "float cbrtf(float x)">(same)
        y = Abs(root) }""",
    "control": """(float[N] x, int64 turns) => (float[N] last, float[T, N] all, float[N] sums) <float limit = {20}> {
        yes = Constant<value = bool {1}>()
        [loop] last, all = Loop(turns, yes, x) <body = body (int64 i, bool go, float[N] v) => (bool more, next, seen) {
            two = Constant<value_int = 2>()
            rest = Mod(i, two)
            odd = Cast<to = 9>(rest)
            [choice] next = If(odd) <then_branch = t () => (a) { [add] a = Add(v, x) },
                                     else_branch = e () => (b) { [double] b = Add(v, v) }>
            top = ReduceMax<keepdims = 0>(next)
            more = Less(top, limit)
            seen = Identity(v) }>
        total, sums = Scan(limit, x) <num_scan_inputs = 1, scan_input_directions = [1],
            body = step (float s, float item) => (s2, out) { s2 = Add(s, item)  out = Identity(s2) }> }""",
    "other_shapes": """(float[N, 3] x) => (y) {
        n = Size(x)
        three = Constant<value_int = 3>()
        wide = Less(n, three)
        [pick] y = If(wide) <then_branch = t () => (a) { one = Constant<value_ints = [1]>()  a = Squeeze(x, one) },
                             else_branch = e () => (b) { b = Neg(x) }> }""",
    "functions": """(float[N] x) => (float[N] y, float[N] z) <float low = {-1}> {
        [first] y = example.Outer<slope = 0.5>(x)
        [second] z = example.Outer(x, low) }
        <domain: "example", opset_import: ["" : 18, "example" : 1]>
        Outer <slope: float = 0.25> (v, least) => (r) {
            [inner] leaked = example.Inner<a: float = @slope>(v)
            r = Clip(leaked, least) }
        <domain: "example", opset_import: ["" : 18]>
        Inner <a> (v) => (r) { [leak] r = LeakyRelu<alpha: float = @a>(v) }""",
    "layers": """(float[N, 1, H, W] x) => (float[N, 2] y)
        <float[2, 1, 2, 2] w = {1, 1, 1, 1, 1, 0, 0, -1}, float[2] b = {0, 1}, float[2] one = {1, 1}> {
        [conv] c = Conv<auto_pad = "SAME_UPPER">(x, w, b)
        n = BatchNormalization<epsilon = 0.0>(c, one, b, b, one)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(n)
        g = GlobalAveragePool(p)
        y = Flatten(g) }""",
    "sequences": """(float[2, N] x) => (float[2, M] y, int64 count) <int64 one = {1}, int64 first = {0}> {
        columns = SplitToSequence<axis = 1>(x)
        head = SequenceAt(columns, first)
        shorter = SequenceErase(columns, first)
        moved = SequenceInsert(shorter, head, one)
        longer = SequenceInsert(moved, x)
        count = SequenceLength(longer)
        y = ConcatFromSequence<axis = 1>(longer) }""",
    "external": "(float[4] x) => (float[4] y) <float[4] w = {0, 0, 0, 0}> { y = Add(x, w) }",
    "namesakes": """(float[N] x) => (y) {
        [a] p = Selu(x)  ["a/Less"] q = Neg(p)  [Const] r = Abs(q)  [Const_1] y = example.Last(r) }""",
    "older": """(float[N, 2, 2, 3] x) => (y, cut, bent, found)
        <int32[1] back = {-1}, int32[1] open = {2147483647}, int32[1] one = {1}, float two = {2}> {
        scaled = ImageScaler<scale = 2.0, bias = [10.0, 20.0]>(x)
        inner = Crop<border = [1, 1, 0, 0]>(scaled)
        y = Slice(inner, back, open, back, back)
        corner = Crop<border = [2, 0, 0, 0], scale = [1, 1]>(x)
        cut = DynamicSlice(corner, one, open, one)
        a = Affine<alpha = 0.5, beta = -0.75>(two)
        b = ScaledTanh<alpha = 3.0, beta = 2.0>(a)
        bent = ParametricSoftplus<alpha = 2.0, beta = 0.5>(b)
        found = NonZero(two) }""",
    "cycle": "(float x) => (float y) { a = Add(x, y)  y = Neg(a) }",
    "dangling": "(float x) => (float y) { y = Add(x, nothing) }",
    "twice": "(float x) => (float y) { y = Neg(x)  y = Abs(x) }",
    "random": """() => (a, b, c, d) <float[1, 3] logits = {-99, 0, -99}, int64[1] size = {1000}> {
        a = RandomUniform<shape = [1000], low = 2.0, high = 4.0, seed = 0.0>()
        b = RandomNormalLike<mean = 10.0, scale = 0.5, seed = 1.0>(a)
        chances = ConstantOfShape<value = float[1] {0.25}>(size)
        c = Bernoulli<seed = 2.0>(chances)
        d = Multinomial<sample_size = 1000, seed = 3.0>(logits) }""",
    "mismatch": "(float x) => (float y) <float[2, 2] w = {1, 2, 3}> { y = Add(x, w) }",
    "narrow": "(float x) => (float y, z) <float8e5m2[1] w = {1}> { y = Neg(x)  z = Identity(w) }",
    "recursive": """(float x) => (float y) { y = example.Again(x) }
        <domain: "example", opset_import: ["example" : 1]> Again (v) => (r) { r = example.Again(v) }""",
    "doubling": "(float x) => (float y) { y = example.F0(x) }"
    + "".join(
        f'<domain: "example"> F{i} (v) => (r) {{ a = example.F{i + 1}(v)  r = example.F{i + 1}(a) }}' for i in range(30)
    ),
}


def main():
    for name, text in MODELS.items():
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18, "example" : 1]> g ' + text)
        if name == "external":
            weights = model.graph.initializer[0]
            weights.CopyFrom(numpy_helper.from_array(np.zeros(4, np.float32), "w"))
            onnx.external_data_helper.set_external_data(weights, "weights.bin", offset=100, length=16)
            weights.ClearField("raw_data")
        (FOLDER / f"{name}.onnx").write_bytes(model.SerializeToString())
        if name in SEEDS:
            pathlib.Path("tests/fuzz/corpus/onnx", name).write_bytes(model.SerializeToString())


main()
