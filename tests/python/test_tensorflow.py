"""The op for TensorFlow."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from frameworks import (
    DOT,
    DOT_GRADIENT,
    ERF,
    POSITIVES,
    SCALE,
    WEIGH,
    command,
    import_tensorflow,
    libm,
    library,
    own,
    run_manual,
)

import tenon

tf = import_tensorflow()
from tenon.tensorflow import OP_LIBRARY, bind, call  # noqa: E402

X = np.array([[0.5, -1, 2], [0, 3, -0.25]], np.float32)
ERF_OF_X = np.vectorize(math.erf)(X)
ATTRS = {"by": 0.1, "word": 'é"\n', "terms": [7, 2], "negative": True}
erf = libm(ERF)


def traced(function):
    return tf.function(function, autograph=False)


ways = pytest.mark.parametrize("way", [lambda function: function, traced], ids=["eager", "traced"])


def save(folder, function, *specs):
    module = tf.Module()
    module.serve = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return folder


@ways
def test_values(way):
    np.testing.assert_allclose(way(lambda x: call(erf, x))(X), ERF_OF_X, 1e-6)
    assert way(lambda x: call(erf, x))(X[:0]).shape == (0, 3)
    frexp = libm("stateless double frexp(double x, int &exponent)")
    fraction, exponent = way(lambda: call(frexp, [8, 0.75]))()
    assert (fraction.numpy().tolist(), exponent.numpy().tolist(), exponent.dtype) == ([0.5, 0.75], [4, 0], tf.int32)
    assert way(lambda x: call(own(POSITIVES), x))(X[0]).numpy().tolist() == [0.5, 2]


@ways
def test_strings(way):
    words = [b"", b"short", b"\xff" + b"long" * 50]
    duplicate = tenon.host("libc.so.6", "stateless owned(free) char *strdup(const char *s)")
    assert way(lambda x: call(duplicate, x))(tf.constant(words)).numpy().tolist() == words


@ways
def test_attrs_keep_all_their_bits(way):
    weigh = own(WEIGH)
    assert way(lambda: call(weigh, 3.0, attrs=ATTRS))() == -3 * 0.1 + 4 + 7 - 2
    assert way(lambda: call(weigh, 3.0, attrs=ATTRS | {"by": math.inf}))() == -math.inf


def test_static_shapes_also_after_loading(tmp_path):
    def serve(x):
        outputs = {"dot": call(own(DOT), x, x), "kept": call(own(POSITIVES), x), "erf": call(erf, x)}
        assert [outputs[key].shape.as_list() for key in outputs] == [[None], [None, None], [None, 3]]
        return outputs

    loaded = tf.saved_model.load(str(save(tmp_path, serve, tf.TensorSpec([None, 3]))))
    assert loaded.serve.get_concrete_function().structured_outputs["erf"].shape.as_list() == [None, 3]
    np.testing.assert_allclose(loaded.serve(X[:1])["erf"], ERF_OF_X[:1], 1e-6)
    assert traced(lambda x: call(erf, x)).get_concrete_function(tf.TensorSpec(None)).outputs[0].shape.rank is None


def test_a_stateful_host_runs_each_time_and_in_order():
    count = own("int count(void)")

    @traced
    def thrice():
        first = call(count)
        call(count)
        return call(count) - first

    before = int(count())
    assert [thrice(), thrice()] == [2, 2]
    assert count() == before + 7


def test_a_stateless_host_may_be_dropped():
    count = own("stateless int count(unused float x)")

    @traced
    def unused(x):
        call(count, x)
        return x

    before = int(count(0))
    unused(X)
    assert count(0) == before + 1


@ways
def test_errors(way):
    with pytest.raises(tf.errors.UnknownError, match="refuse.*status 7"):
        way(lambda: call(own("status int refuse(int code)"), 7))()
    with pytest.raises((tenon.Error, tf.errors.InvalidArgumentError), match="erff.*float64"):
        way(lambda x: call(erf, x))(X.astype(np.float64))
    with pytest.raises(tenon.Error, match="takes 1 inputs, not 2"):
        way(lambda: call(erf, X, X))()
    with pytest.raises(tenon.Error, match="resource"):
        way(lambda: call(tenon.host("libc.so.6", "owned(free) void *malloc(size_t n)"), 1))()
    with pytest.raises(TypeError, match="tenon.host"):
        way(lambda: call(np.sin, X))()


def test_a_parallel_map_has_two_calls_inside_at_once():
    meet = own("stateless int meet(int x)")
    options = tf.data.Options()
    options.threading.private_threadpool_size = 2
    met = tf.data.Dataset.from_tensor_slices([1, 2]).map(lambda x: call(meet, x), num_parallel_calls=2)
    assert list(met.with_options(options).as_numpy_iterator()) == [1, 1]
    values = np.linspace(-2, 2, 2000, dtype=np.float32)
    mapped = tf.data.Dataset.from_tensor_slices(values).map(lambda x: call(erf, x), num_parallel_calls=8)
    np.testing.assert_array_equal(next(iter(mapped.batch(2000))), erf(values))


def test_a_python_callback_of_a_host():
    sort = "void qsort(inout float x[n], size_t n, size_t size = 4, int (*order)(const float &a, const float &b))"
    host = tenon.host("libc.so.6", sort, callbacks={"order": lambda a, b: int(a < b) - int(a > b)})
    np.testing.assert_array_equal(traced(lambda x: call(host, x))(X), -np.sort(-X))


@ways
def test_gradients_are_summed_over_a_broadcast(way):
    def gradients(function):
        def of(a, b):
            with tf.GradientTape() as tape:
                tape.watch([a, b])
                loss = tf.reduce_sum(function(a, b) ** 2)
            return tape.gradient(loss, [a, b])

        return way(of)(tf.constant(X), tf.constant([1.0, 2, 3]))

    sine, cosine = libm("stateless double sin(double x)"), libm("stateless float cosf(float x)")
    got = gradients(lambda a, b: call(sine, call(own(DOT), a, b, gradient=own(DOT_GRADIENT)), gradient=cosine))
    for part, expected in zip(got, gradients(lambda a, b: tf.sin(tf.reduce_sum(a * b, -1)))):
        np.testing.assert_allclose(part, expected, 1e-4)


def test_a_gradient_that_does_not_fit_is_refused():
    with pytest.raises(tenon.Error, match="3 in all.*erff takes 1"):
        call(own(DOT), X, X, gradient=erf)


def test_one_name_never_stands_for_two_functions():
    double, triple = own(SCALE), own(SCALE, 3)
    assert [call(double, 1.0), call(triple, 1.0)] == [2, 3]
    assert traced(lambda: call(double, 1.0) + call(own("float scale(float)"), 1.0))() == 4
    for refused in traced(lambda: call(triple, 1.0)), lambda: bind(triple):
        with pytest.raises(tenon.Error, match="'scale' already stands for.*name="):
            refused()
    assert traced(lambda: call(double, call(triple, 1.0, name="triple")))() == 6


def foreign_call(name, prototype=ERF):
    """A node as another process would have saved it."""
    ops = tf.load_op_library(OP_LIBRARY)
    return ops.host_call_stateless([X], Tout=[tf.float32], host_name=name, prototype=prototype, host_key=1)[0]


def test_only_bind_gives_a_function_to_the_nodes_of_another_process():
    traced(lambda: call(erf, 1.0, name="foreign"))()
    with pytest.raises(tf.errors.NotFoundError, match="'foreign': the name is not bound.*foreign=LIBRARY:stateless"):
        foreign_call("foreign")
    bind(libm("double erff(double x)"), "foreign")
    with pytest.raises(tf.errors.InvalidArgumentError, match="disagrees with the saved one"):
        foreign_call("foreign")
    bind(libm("float erff(float)"), "foreign")
    np.testing.assert_allclose(foreign_call("foreign"), ERF_OF_X, 1e-6)


def test_a_bindings_file(tmp_path, monkeypatch):
    path = tmp_path / "bindings"
    monkeypatch.setenv("TENON_BINDINGS", str(path))
    with pytest.raises(tf.errors.OpError, match=f"TENON_BINDINGS.*{path}"):
        foreign_call("listed")
    path.write_text(
        f"# a comment\nlost=libnone.so:{ERF}\nlisted={library()}:{SCALE}\nlisted = {library(3)}:{SCALE}\n"
        "wide=libm.so.6:double erf(double x)\n"
    )
    np.testing.assert_array_equal(foreign_call("listed"), 3 * X)
    for name, message in ("lost", "line 2.*libnone.so"), ("wide", "disagrees"), ("unlisted", "not bound"):
        with pytest.raises(tf.errors.OpError, match=message):
            foreign_call(name)


SERVER = """
import os, sys, tensorflow as tf
tf.load_op_library(sys.argv[1])
serve = tf.saved_model.load(sys.argv[2]).signatures["serving_default"]
try:
    serve(x=tf.constant([1.0, 2]))
except tf.errors.NotFoundError as error:
    print("the name is not bound" in error.message)
os.environ["TENON_BINDINGS"] = sys.argv[3]
print(serve(x=tf.constant([1.0, 2]))["y"].numpy().tolist(), "tenon" in sys.modules)
"""


def test_a_saved_model_runs_in_a_server_and_in_tenon(tmp_path):
    weigh = own(WEIGH.removeprefix("stateless "))
    model = save(
        tmp_path / "model",
        lambda x: {"y": call(weigh, call(erf, x, gradient=erf), attrs=ATTRS)},
        tf.TensorSpec([None], name="x"),
    )
    expected = weigh(erf([1, 2]), **ATTRS).tolist()
    assert not any(b"libhosts" in path.read_bytes() or b"libm" in path.read_bytes() for path in model.glob("*.pb"))
    bindings = tmp_path / "bindings"
    bindings.write_text(f"erff=libm.so.6:{ERF}\nweigh={library()}:{WEIGH}\n")
    arguments = [sys.executable, "-c", SERVER, OP_LIBRARY, model, bindings]
    served = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"TENON_BINDINGS": ""})
    assert served.stdout == f"True\n{expected} False\n", served.stderr

    assert f"erff=LIBRARY:{ERF}" in command("info", model)[1]
    assert command("run", model, "--input", "x=[1, 2]", "--bindings", bindings) == (0, f"y: float64 [2]\n{expected}\n")
    assert tenon.load(model, bind={"erff": erf, "weigh": weigh}).run({"x": [1, 2]})["y"].tolist() == expected


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_manual("TensorFlow", "Gradients", "Saving and serving")
    losses = names["history"].history["loss"]
    assert losses[-1] < losses[0] / 2
