"""TensorFlow as the reference for a port."""

import numpy as np
import pytest
from frameworks import ERF, RUNNING_SUM, command, import_tensorflow, libm, library, run_manual

import tenon

tf = import_tensorflow()
from tenon.tensorflow import call, record  # noqa: E402

X = np.array([0.5, -1, 2, 0.25], np.float32)


class Model(tf.Module):
    """Callbacks at the top, in a function and in a loop, among branches, variables, strings and a table."""

    def __init__(self):
        self.weights = tf.Variable(np.arange(16, dtype=np.float32).reshape(4, 4) / 16)
        self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0]), 0.0)
        self.serve = tf.function(self._serve, input_signature=[tf.TensorSpec([4], name="x")], autograph=False)

    def _serve(self, x):
        def callback(function, value, name):
            return tf.ensure_shape(tf.numpy_function(function, [value], tf.float32, name=name), [4])

        inner = tf.function(lambda v: callback(np.sin, v, "sine") + 1, autograph=False)
        y = inner(tf.linalg.matvec(self.weights, x))
        y = tf.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, callback(np.cumsum, v / 2, "total")), (0, y))[1]
        y = tf.cond(x[0] > 0, lambda: y * self.table.lookup(tf.constant("b"), "lookup"), lambda: -y)
        y = tf.switch_case(tf.cast(x[2], tf.int32), [lambda: y, lambda: y + 1, lambda: y - 1])
        y = tf.map_fn(tf.tanh, y / 8)
        first, _ = tf.split(tf.py_function(tf.cos, [y], tf.float32, name="cosine"), 2)
        bessel = call(libm("stateless float jnf(int n = @order, float x)"), first, attrs={"order": 1})
        return {"y": call(libm(ERF), bessel)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = Model(), tmp_path_factory.mktemp("model")
    tf.saved_model.save(model, str(folder), signatures=model.serve)
    return model, folder


def port(factor):
    bindings = [
        "sine=libm.so.6:float sinf(float x)",
        f"total={library(factor)}:{RUNNING_SUM}",
        "cosine=libm.so.6:float cosf(float x)",
        "jnf=libm.so.6:float jnf(int n = @order, float x)",
        f"erff=libm.so.6:{ERF}",
    ]
    return [word for binding in bindings for word in ("--bind", binding)]


@pytest.mark.parametrize("source", ["folder", "function"])
def test_a_planted_bug_is_named_and_a_correct_port_passes(saved, source, tmp_path):
    model, folder = saved
    reference, ported = tmp_path / "tf.tnr", tmp_path / "c.tnr"
    outputs = record(folder if source == "folder" else model.serve, {"x": X}, reference)
    np.testing.assert_allclose(outputs["y"], model.serve(X)["y"], 1e-6)
    run = ["run", folder, "--input", f"x={X.tolist()}"]

    assert command(*run, *port(2), "--record", ported)[0] == 0
    status, text = command("diff", reference, ported, "--tolerance", 1e-5)
    assert status == 0, text
    status, text = command("check", reference, *port(2))
    assert status == 0 and "running_sum for total: 3 calls" in text, text
    status, text = command(*run, "--replay", reference)
    assert status == 0 and "y: float32 [2]" in text, text

    assert command(*run, *port(3), "--record", ported)[0] == 0
    name = "StatefulPartitionedCall/StatefulPartitionedCall/while/body/while/total"
    status, text = command("diff", reference, ported, "--tolerance", 1e-5)
    assert status == 1 and text.startswith(f"first difference: {name} (PyFunc)"), text
    status, text = command("check", reference, *port(3))
    assert status == 1 and f"call 1 of '{name}'" in text, text


def test_a_function_with_no_state_or_signature(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda b, a: (tf.exp(a) - b, tf.strings.as_string(b)), autograph=False)
    inputs = {"a": X, "b": 2 * X}
    assert list(record(module.f, inputs, tmp_path / "tf.tnr")) == ["output_0", "output_1"]
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=module.f.get_concrete_function(X, X))
    given = [f"--input={key}={value.tolist()}" for key, value in inputs.items()]
    assert command("run", tmp_path / "model", *given, "--record", tmp_path / "c.tnr")[0] == 0
    status, text = command("diff", tmp_path / "tf.tnr", tmp_path / "c.tnr", "--tolerance", 1e-6)
    assert status == 0, text


def test_callbacks_of_another_process_are_given_by_name(tmp_path):
    folder = "tests/formats/models/callbacks"
    outputs = record(folder, {"x": 8}, tmp_path / "tf.tnr", bind={"callback": np.cbrt})
    expected = tenon.load(folder, bind={"callback": np.cbrt}).run({"x": 8})
    assert outputs == pytest.approx(expected) and outputs["first"] == 2
    assert command("check", tmp_path / "tf.tnr", "--bind", "pyfunc_0=libm.so.6:float cbrtf(float x)")[0] == 0


def test_a_first_generation_model(tmp_path):
    with pytest.raises(tenon.Error, match="VariableV2.*tenon serve"):
        record("tests/formats/models/first_generation", {"x": [1]}, tmp_path / "tf.tnr")
    folder = tmp_path / "model"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x, weight = tf.compat.v1.placeholder(tf.float32, [4], "x"), tf.Variable(3.0)
        session.run(weight.initializer)
        tf.compat.v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": tf.exp(x * weight)})
    np.testing.assert_allclose(record(folder, {"x": X}, tmp_path / "tf.tnr")["y"], np.exp(3 * X), 1e-6)
    assert command("run", folder, f"--input=x={X.tolist()}", "--record", tmp_path / "c.tnr")[0] == 0
    status, text = command("diff", tmp_path / "tf.tnr", tmp_path / "c.tnr", "--tolerance", 1e-5)
    assert status == 0, text


def test_bad_arguments(saved, tmp_path):
    model, folder = saved
    for arguments, options, message in [
        ((folder, {"z": X}), {}, r"inputs are \['x'\], but \['z'\]"),
        ((model.serve, {"x": X[:2]}), {}, "input 'x'"),
        ((folder, {"x": X}), {"signature": "other"}, "no signature 'other'"),
        ((model, {"x": X}), {}, "folder or a tf.function"),
        ((folder, {"x": X}), {"bind": {"sin": np.sin}}, "'sin' matches no callback"),
    ]:
        with pytest.raises((tenon.Error, TypeError), match=message):
            record(*arguments, tmp_path / "tf.tnr", **options)


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_manual("TensorFlow as the reference")
