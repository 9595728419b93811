"""The op for PyTorch."""

import pytest
from frameworks import DOT, DOT_GRADIENT, ERF, POSITIVES, SCALE, WEIGH, command, libm, own, run_manual

import tenon

torch = pytest.importorskip("torch")
import tenon.torch  # noqa: E402
from tenon.torch import call  # noqa: E402

X = torch.tensor([[0.5, -1, 2], [0, 3, -0.25]])
ATTRS = {"by": 0.5, "word": "four", "terms": [7, 2], "negative": True}
erf = libm(ERF)


def compiled(function):
    """All of torch.compile but its code generator, which calls any custom op in the same way."""
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


ways = pytest.mark.parametrize("way", [lambda function: function, compiled], ids=["eager", "compiled"])


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@ways
def test_values(way):
    frexp, weigh, positives = libm("stateless double frexp(double x, int &exponent)"), own(WEIGH), own(POSITIVES)
    torch.testing.assert_close(way(lambda x: call(erf, x.T))(X), torch.erf(X.T))
    fraction, exponent = way(lambda: call(frexp, [8, 0.75]))()
    assert (fraction.tolist(), exponent.tolist(), exponent.dtype) == ([0.5, 0.75], [4, 0], torch.int32)
    assert way(lambda x: call(weigh, x, attrs=ATTRS))(X[1, 1]) == -3 * 0.5 + 4 + 7 - 2
    assert way(lambda x: call(positives, x) + 1)(X[0]).tolist() == [1.5, 3]


@ways
def test_a_stateful_host_runs_each_time_and_in_order(way):
    count = own("int count(unused float x)")

    @way
    def thrice(x):
        first = call(count, x)
        call(count, x)
        return call(count, x) - first

    assert [thrice(X[0, 0]), thrice(X[0, 0])] == [2, 2]


@ways
def test_two_hosts_of_one_name_stay_apart(way):
    scale = way(lambda host, x: call(host, x))
    assert [scale(own(SCALE, factor), X[0, 2]) for factor in (2, 3, 2)] == [4, 6, 4]


@ways
def test_gradients_are_summed_over_a_broadcast(way):
    dot, dot_gradient = own(DOT), own(DOT_GRADIENT)
    sine, cosine = libm("stateless double sin(double x)"), libm("stateless float cosf(float x)")
    inputs = X.clone().requires_grad_(), torch.tensor([1.0, 2, 3], requires_grad=True)
    got = way(lambda a, b: call(sine, call(dot, a, b, gradient=dot_gradient), gradient=cosine))(*inputs)
    expected = torch.sin((inputs[0] * inputs[1]).sum(-1))
    torch.testing.assert_close(*(torch.autograd.grad((y**2).sum(), inputs) for y in (got, expected)))


def test_errors():
    with pytest.raises(tenon.Error, match="'erff' has no gradient"):
        call(erf, X.clone().requires_grad_()).sum().backward()
    with pytest.raises(tenon.Error, match="float64"):
        call(erf, X.double())
    with pytest.raises(tenon.Error, match="takes 1 inputs, not 2"):
        call(erf, X, X)
    with pytest.raises(tenon.Error, match="string"):
        call(tenon.host("libc.so.6", "size_t strlen(const char *s)"), X)


def test_export_keeps_symbolic_sizes():
    dot, halves = own(DOT), own("stateless void halves(int n, const float x[n], float y[n / 2])")
    sizes = ({0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")},)
    module = Module(lambda x: (call(erf, x) + x, call(dot, x, x), call(halves, x)))
    program = torch.export.export(module, (X,), dynamic_shapes=sizes)
    *_, results = program.graph.nodes
    rows, columns = next(iter(program.graph.nodes)).meta["val"].shape
    shapes = [str(list(node.meta["val"].shape)) for node in results.args[0]]
    assert shapes[:2] == [f"[{rows}, {columns}]", f"[{rows}]"] and shapes[2].startswith(f"[{rows}, u")
    x = torch.linspace(-1, 1, 20).reshape(4, 5)
    torch.testing.assert_close(program.module()(x), (torch.erf(x) + x, (x * x).sum(-1), x[:, :2]))


def test_a_program_of_another_process_needs_its_name_bound():
    program = torch.export.export(Module(lambda x: call(erf, x, name="foreign")), (X,)).module()
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.tenon.call.default):
        node.update_arg(1, f'{{"host": [1, "foreign", "{ERF}"]}}')
    program.recompile()
    with pytest.raises(tenon.Error, match="bound to 'foreign'"):
        program(X)
    tenon.torch.bind(libm(ERF), "foreign")
    torch.testing.assert_close(program(X), torch.erf(X))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dynamo", [True, False])
def test_onnx_export_writes_nodes_that_tenon_binds_by_name(dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    hosts = {"erff": erf, "weigh": own(WEIGH), "frexp": libm("double frexp(double x, int &exponent)")}
    hosts["positives"] = own(POSITIVES)

    def function(x):
        fraction, exponent = call(hosts["frexp"], call(hosts["weigh"], call(erf, 2 * x, gradient=erf), attrs=ATTRS))
        return fraction + exponent, call(hosts["positives"], x[0]) + 1

    path = tmp_path / "model.onnx"
    sizes = {"dynamic_shapes": ({0: "rows"},)} if dynamo else {"dynamic_axes": {"x": {0: "rows"}}}
    names = {"input_names": ["x"], "output_names": ["y", "kept"]}
    torch.onnx.export(Module(function).eval(), (X,), path, dynamo=dynamo, **names, **sizes)
    assert b"libhosts" not in path.read_bytes() and f"erff=LIBRARY:{ERF}" in command("info", path)[1]
    x = torch.linspace(1, 2, 12).reshape(4, 3)
    outputs = tenon.load(path, bind=hosts).run({"x": x})
    torch.testing.assert_close([torch.as_tensor(value) for value in outputs.values()], list(function(x)))

    torch.onnx.export(Module(lambda x: call(own(SCALE), x)).eval(), (X,), path, dynamo=dynamo)
    with pytest.raises(Exception, match="'scale' already stands for"):
        torch.onnx.export(Module(lambda x: call(own(SCALE, 3), x)).eval(), (X,), path, dynamo=dynamo)


def test_the_manual(tmp_path, monkeypatch):
    pytest.importorskip("onnxscript")
    monkeypatch.chdir(tmp_path)
    assert run_manual("PyTorch")["model"].dense.weight.grad.abs().sum() > 0
