import math
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import BUILD, ENTROPY, MODELS, ROOT, TONE_LEVELS, TONES, normalise

import tenon
from tenon import Spec

AUDIO = np.load(ROOT / "examples/demo/call.npy")
FOREVER = {"n": 2**31 - 1, "x": [[1, 2]]}


def one_op(op_type, dtype, attrs=""):
    return f"""node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: {dtype} }} }} }}
               node {{ name: "y" op: "{op_type}" input: "x" {attrs} }}""".encode()


def keys_of(model):
    return b"".join(model.run({"audio": AUDIO})["keys"])


def test_a_model_lists_its_signatures_and_sites():
    model = tenon.load(ROOT / "examples/onnx/bessel.onnx")
    signature = model.signatures["serving_default"]
    assert signature == ((Spec("x", "float32", (None, 3)),), (Spec("y", "float32", (None, 2)),))
    assert [site.op_type for site in model.sites] == ["Bessel"]
    with pytest.raises(tenon.Error, match="Bessel"):
        model.run({"x": [[1, 2, 3]]})


def test_a_model_loads_from_bytes():
    model = tenon.load(ENTROPY.read_bytes(), bind={"p": normalise})
    assert model.run({"scores": [1, 1]}) == {"entropy": pytest.approx(math.log(2))}


def test_inputs_go_by_name_in_any_order_and_any_tensor_may_be_fed_or_fetched(entropy):
    for inputs in {"p": [2], "log_p": [3]}, {"log_p": [3], "p": [2]}, types.MappingProxyType({"p": [2], "log_p": [3]}):
        assert entropy.run(inputs) == {"entropy": -6}
    assert entropy.run({"scores": [1]}) == {"entropy": 0}
    assert entropy.run({"scores": [1, 3]}, outputs="p")["p"].tolist() == [0.25, 0.75]
    assert list(entropy.run({"scores": [1]}, outputs=iter(["total", "p"]))) == ["total", "p"]


@pytest.mark.parametrize(
    "inputs, keywords, words",
    [
        ({}, {}, "no value is given for 'scores'"),
        ({"score": [1]}, {}, "did you mean 'scores'"),
        ({"scores": np.ones(1)}, {}, "must be float32"),
        ({"scores": ["a"]}, {}, "input 'scores'"),
        ({"scores": [1]}, {"outputs": ["nonesuch"]}, "nonesuch"),
        ({"scores": [1]}, {"signature": "nonesuch"}, "nonesuch"),
        ({"scores": [1]}, {"timeout": 0}, "timeout"),
    ],
)
def test_a_wrong_run_is_explained(entropy, inputs, keywords, words):
    entropy.run({"scores": [1]})
    with pytest.raises(tenon.Error, match=words):
        entropy.run(inputs, **keywords)


def test_a_wrong_load_is_explained(tmp_path):
    for source, keywords, words in [
        (tmp_path / "nonesuch", {}, "nonesuch"),
        (ENTROPY, {"bind": {"pyfunc_7": normalise}}, "pyfunc_7"),
        (ENTROPY, {"max_bytes": 100}, "max_bytes"),
    ]:
        with pytest.raises(tenon.Error, match=words):
            tenon.load(source, **keywords)
    with pytest.raises(TypeError, match="callable"):
        tenon.load(ENTROPY, bind={"p": 3})


def test_outputs_share_nothing_with_inputs_or_weights(dial):
    x = np.ones(3, np.float32)
    y = tenon.load(one_op("Identity", "DT_FLOAT")).run({"x": x})["y"]
    assert not np.shares_memory(x, y)
    goal = tenon.load(ROOT / "examples/residual.pbtxt")
    goal.run({}, outputs="goal")["goal"][:] = 0
    assert goal.run({}, outputs="goal")["goal"].tolist() == [4, 9]


def test_bfloat16_comes_and_goes_as_float32():
    model = tenon.load(one_op("Neg", "DT_BFLOAT16"))
    np.testing.assert_array_equal(model.run({"x": [1.5, 257, 259, np.nan]})["y"], [-1.5, -256, -260, np.nan])
    assert model.run({"x": np.float32(2)}) == {"y": -2}


@pytest.mark.skipif(not (BUILD / "libtenon_text.so").exists(), reason="the text pack is not built")
def test_a_pack_loads_when_it_is_needed():
    model = tenon.load(one_op("StaticRegexFullMatch", "DT_STRING", 'attr { key: "pattern" value { s: "a+" } }'))
    assert model.run({"x": ["aa", "b"]})["y"].tolist() == [True, False]


def test_a_callable_gets_arrays_of_its_own_and_its_result_is_cast():
    kept = []

    def in_place(scores):
        scores /= scores.sum()
        kept.append(scores)
        return scores.astype(np.float64)

    scores = np.float32([1, 3])
    model = tenon.load(ENTROPY, bind={"p": in_place})
    assert model.run({"scores": scores}, outputs="p")["p"].dtype == np.float32
    model.run({"scores": [1, 1]})
    assert (scores.tolist(), kept[0].tolist()) == ([1, 3], [0.25, 0.75])


@pytest.mark.parametrize("result", [np.float32([3, 4]), [3, 4], (np.int8([3, 4]),), [np.float64([3, 4])]])
def test_the_forms_of_one_result(result):
    assert tenon.load(ENTROPY, bind={"p": lambda _: result}).run({"scores": 1}, outputs="p")["p"].tolist() == [3, 4]


@pytest.mark.parametrize("result, words", [(None, "returned None"), ("a", "float32 is wanted"), (1j, "not complex")])
def test_a_wrong_result_is_explained(result, words):
    with pytest.raises(tenon.Error, match=words):
        tenon.load(ENTROPY, bind={"p": lambda _: result}).run({"scores": 1})


def test_many_threads_get_their_own_answers_and_exceptions():
    def add_one(x):
        if x < 0:
            raise ValueError(x)
        return x + 1

    model = tenon.load(MODELS / "callbacks", bind={"callback": add_one}, threads=2)

    def run(x):
        try:
            return model.run({"x": x})["second"] - 2
        except ValueError as error:
            return error.args[0]

    numbers = [i if i % 3 else -i for i in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, numbers)) == numbers


def test_a_callable_may_run_its_own_model():
    def count_down(x):
        return x if x <= 0 else model.run({"scores": float(x) - 1}, outputs="p")["p"] + 2

    model = tenon.load(ENTROPY, bind={"p": count_down})
    assert model.run({"scores": 20}, outputs="p") == {"p": 40}


def test_an_object_passes_between_hosts_and_a_model_with_threads():
    lines = (ROOT / "examples/resample.bindings").read_text().splitlines()
    hosts = {
        name: tenon.host(*rest.split(":", 1)) for name, rest in (line.split("=", 1) for line in lines if "=" in line)
    }
    model = tenon.load(ROOT / "examples/resample.pbtxt", bind=hosts, threads=2)
    (maker,) = (site.name for site in model.sites if site.op_type == "NewResampler")
    state = model.run({}, outputs=maker)[maker]
    assert model.run({maker: state, "first": [0, 2, 4]}, outputs="a")["a"].tolist() == [0, 0, 0, 1, 2, 3]
    assert hosts["Resample"](state, [6, 8]).tolist() == [4, 5, 6, 7]


def test_a_timeout_stops_one_run():
    model = tenon.load(MODELS / "loops")
    with pytest.raises(tenon.Error) as caught:
        model.run(FOREVER, timeout=0.01)
    assert caught.value.code == "deadline exceeded"
    assert model.run(FOREVER | {"n": 3})["rows"] == pytest.approx(3.807255)


def test_a_saved_model_is_the_same_model(tmp_path):
    model = tenon.load(MODELS / "tables")
    model.save(tmp_path / "saved")
    x = {"x": ["yes", "other"]}
    np.testing.assert_array_equal(tenon.load(tmp_path / "saved").run(x)["y"], model.run(x)["y"])


@pytest.mark.parametrize("precision, name", [("fp32", "fast.pb"), ("int8", "fast")])
def test_a_converted_model_hears_the_same_keys(dial, tmp_path, precision, name):
    batches = {"calibration" if precision == "int8" else "samples": [{"audio": AUDIO}]}
    (engine,) = dial.convert(tmp_path / name, precision=precision, **batches)
    assert "hidden/MatMul" in engine.nodes
    assert engine.precision == precision and engine.error < 0.05
    fast = tenon.load(tmp_path / name, bind={"tone_levels": tenon.host(TONES, TONE_LEVELS)})
    seen = []
    with tenon.watch(lambda event: seen.append(event.op_type), as_planned=True):
        assert keys_of(fast) == keys_of(dial) == b"444 222 ### "
    assert precision == "fp32" or "TenonEngine" in seen


def test_a_wrong_conversion_is_explained(dial, tmp_path):
    for keywords, words in [
        ({"precision": "int4"}, "'int8'"),
        ({"precision": "int8"}, "calibration"),
        ({"samples": [{"sound": AUDIO}]}, "audio"),
    ]:
        with pytest.raises(tenon.Error, match=words):
            dial.convert(tmp_path / "fast.pb", **keywords)
    assert not list(tmp_path.iterdir())
