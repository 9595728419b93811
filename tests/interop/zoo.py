"""Small models of every kind that TensorFlow writes, with inputs for them and TensorFlow's own answers."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.saved_model import fingerprinting_utils

# Some builds of TensorFlow crash while they write this file, which no reader needs.
fingerprinting_utils.write_fingerprint = lambda *_: None

tf.get_logger().setLevel("ERROR")
v1 = tf.compat.v1
Arrays = dict[str, Any]

# Each model is called this often, and its last answers count, so that state shows.
CALLS = 2


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    make: Callable[[Path], Arrays]  # writes the model, and returns inputs for it
    is_fixture: bool  # small enough to be kept for the C tests


MODELS: list[Model] = []


def model(*, is_fixture: bool = True, ending: str = "") -> Callable[[Callable[[Path], Arrays]], None]:
    return lambda make: MODELS.append(Model(make.__name__ + ending, make, is_fixture))


def floats(*shape: int) -> Any:
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def export(path: Path, root: Any, function: Any, inputs: Arrays, options: Any = None) -> Arrays:
    """Saves a function in the second generation's way, with the first dimension of each input left open."""
    specs = [tf.TensorSpec([None, *a.shape[1:]][: a.ndim], tf.as_dtype(a.dtype), key) for key, a in inputs.items()]
    root.serve = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(root, str(path), signatures=root.serve, options=options)
    return inputs


def export_v1(path: Path, session: Any, inputs: Arrays, outputs: Arrays, **more: Any) -> None:
    builder = v1.saved_model.Builder(str(path))
    signatures = {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)}
    builder.add_meta_graph_and_variables(session, ["serve"], signatures, **more)
    builder.save()


def export_keras(path: Path, layers: list[Any], x: Any) -> Arrays:
    tf.keras.utils.set_random_seed(1)
    network = tf.keras.Sequential([tf.keras.Input(x.shape[1:], dtype=x.dtype.name, name="x"), *layers])
    network.export(str(path), verbose=False)
    return {"x": x}


def dense_graph() -> Any:
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 8], "x")
        product = tf.matmul(x, floats(8, 16), name="product")
        hidden = tf.nn.relu(tf.nn.bias_add(product, floats(16), name="biased"), name="hidden")
        tf.nn.softmax(tf.matmul(hidden, floats(16, 3)), name="y")
    return graph.as_graph_def()


@model(ending=".pb")
def dense(path: Path) -> Arrays:
    path.write_bytes(dense_graph().SerializeToString())
    return {"x": floats(2, 8)}


@model(ending=".pbtxt")
def constants(path: Path) -> Arrays:
    with tf.Graph().as_default() as graph:
        kinds = (
            "float16 bfloat16 float32 float64 complex64 complex128 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
        )
        for kind in [*kinds.split(), "bool"]:
            dtype = tf.as_dtype(kind)
            tf.constant(np.array([3, 0, 100]).astype(dtype.as_numpy_dtype), name=f"{kind}_list")
            tf.constant(np.array(7).astype(dtype.as_numpy_dtype), shape=[2, 3], name=f"{kind}_repeated")
        tf.constant([b'a"b\\', b"", b"\x00\xff\n'"], name="strings")
        tf.constant(-np.inf, name="infinite")
        tf.constant(0.5, shape=[0, 2], name="empty")
    path.write_text(text_format.MessageToString(graph.as_graph_def()))
    return {}


@model()
def branches(path: Path) -> Arrays:
    root = tf.Module()
    root.scale = tf.Variable(floats(3))

    def serve(k: Any, x: Any) -> Arrays:
        chosen = tf.switch_case(k, [lambda: x + 1, lambda: x * root.scale, lambda: -x])
        best = tf.math.top_k(chosen, 2)
        signed = tf.cond(tf.reduce_sum(x) > 0, lambda: chosen, lambda: chosen - root.scale)
        return {"signed": signed, "places": best.indices}

    return export(path, root, serve, {"k": np.array(1, np.int32), "x": floats(2, 3)})


@model()
def loops(path: Path) -> Arrays:
    root = tf.Module()
    root.turns = tf.Variable(0)

    def turn(i: Any, value: Any) -> tuple[Any, Any]:
        root.turns.assign_add(1)
        return i + 1, tf.tanh(value) + 0.5

    def serve(n: Any, x: Any) -> Arrays:
        value = tf.while_loop(lambda i, _: i < n, turn, (0, x))[1]
        return {"rows": tf.map_fn(lambda row: tf.reduce_sum(row * row), value), "turns": root.turns.read_value()}

    return export(path, root, serve, {"n": np.array(3, np.int32), "x": floats(4, 2)})


@model()
def words(path: Path) -> Arrays:
    root = tf.Module()
    root.words = tf.Variable([b"zero", b"", b"two" * 50])
    root.table = tf.Variable(floats(3, 4))
    root.is_odd = tf.Variable([False, True, False])

    def serve(ids: Any) -> Arrays:
        rows = tf.nn.embedding_lookup(root.table, ids)
        return {"words": tf.gather(root.words, ids), "rows": rows, "is_odd": tf.gather(root.is_odd, ids)}

    return export(path, root, serve, {"ids": np.array([2, 0, 1, 2], np.int64)})


@model()
def sharded(path: Path) -> Arrays:
    """One variable is cut into slices that lie in several shards."""
    root = tf.Module()
    root.weights = tf.Variable(floats(100, 3))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=800)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    return export(path, root, lambda x: {"y": tf.matmul(root.weights, x)}, {"x": floats(3, 1)}, options)


@model()
def partitioned(path: Path) -> Arrays:
    with tf.Graph().as_default(), v1.Session() as session:
        partitioner = v1.fixed_size_partitioner(2, axis=1)
        initializer = v1.random_uniform_initializer(seed=1)
        weights = v1.get_variable("w", [2, 131], initializer=initializer, partitioner=partitioner, use_resource=False)
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.reduce_sum(tf.matmul(x, weights) * floats(131), 1)
        session.run(v1.global_variables_initializer())
        export_v1(path, session, {"x": x}, {"y": y})
    return {"x": floats(3, 2)}


@model()
def first_generation(path: Path) -> Arrays:
    """Reference variables, an optimizer that is not needed, an asset, and an init op that also fills a table."""
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default(), v1.Session() as session:
        (Path(folder) / "labels.txt").write_text("no\nyes\n")
        asset = tf.constant(f"{folder}/labels.txt", name="labels_path")
        weight = v1.Variable(2.0, use_resource=False, name="weight")
        calls = v1.Variable(10.0, use_resource=False, name="calls")
        offset = v1.Variable(0.25, use_resource=False, name="offset", collections=[v1.GraphKeys.LOCAL_VARIABLES])
        x = v1.placeholder(tf.float32, [None], "x")
        with tf.control_dependencies([v1.assign_add(calls, 1.0, name="count")]):
            y = tf.add(x * weight + offset, calls, name="y")
        v1.train.GradientDescentOptimizer(0.1).minimize(weight * weight, var_list=[weight])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), -1)
        tf.identity(table.lookup(tf.constant("a")), name="looked_up")
        session.run(v1.global_variables_initializer())
        init = tf.group(offset.initializer, v1.tables_initializer())
        export_v1(path, session, {"x": x}, {"y": y}, main_op=init, assets_collection=[asset])
    return {"x": floats(3)}


@model(is_fixture=False)
def assets(path: Path) -> Arrays:
    root = tf.Module()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "labels.txt").write_text("no\nyes\n")
        root.labels = tf.saved_model.Asset(f"{folder}/labels.txt")
        root.table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(root.labels, tf.string, -2, tf.int64, -1), -1
        )
        root.weight = tf.Variable(3.0)
        return export(path, root, lambda x: {"y": x * root.weight}, {"x": floats(3)})


@model(is_fixture=False)
def tables_in_use(path: Path) -> Arrays:
    root = tf.Module()
    root.fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [0.5, 1.5]), -1.0)
    root.changing = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, -2.0)
    root.changing.insert([3], [2.5])
    inputs = {"x": np.array([1, 3, 4], np.int32)}
    return export(path, root, lambda x: {"y": root.fixed.lookup(x) + root.changing.lookup(x)}, inputs)


@model(is_fixture=False)
def keras_text(path: Path) -> Arrays:
    k = tf.keras.layers
    layers = [
        k.Embedding(20, 6, mask_zero=True),
        k.Bidirectional(k.GRU(5, return_sequences=True)),
        k.LSTM(4),
        k.Dense(2),
    ]
    return export_keras(path, layers, np.array([[4, 19, 2, 0, 0], [1, 2, 3, 4, 5]], np.int32))


@model(is_fixture=False)
def keras_images(path: Path) -> Arrays:
    k = tf.keras.layers
    layers = [k.Conv2D(4, 3, padding="same"), k.BatchNormalization(), k.ReLU(), k.MaxPool2D(), k.Dropout(0.5)]
    layers += [k.SeparableConv2D(4, 3), k.LayerNormalization(), k.GlobalAveragePooling2D(), k.Dense(3, "softmax")]
    return export_keras(path, layers, floats(2, 10, 10, 3))


def run_in_session(path: Path, inputs: Arrays, outputs: dict[str, str] | None = None) -> Arrays:
    """TensorFlow's answers. A GraphDef's inputs are tensors; its outputs are its ends unless `outputs` maps them."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        if path.is_dir():
            signature = v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
            feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
            fetches = {key: info.name for key, info in signature.outputs.items()}
        else:
            tf.import_graph_def(read_graph_def(path), name="")
            session.run([op for op in graph.get_operations() if op.name == "init_all_tables"])
            feeds = {name if ":" in name else f"{name}:0": value for name, value in inputs.items()}
            fetches = outputs or {
                op.name: op.outputs[0].name for op in graph.get_operations() if not op.outputs[0].consumers()
            }
        answers: list[Arrays] = [session.run(fetches, feeds) for _ in range(CALLS)]
    return answers[-1]


def read_graph_def(path: Path) -> Any:
    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), v1.GraphDef())
    return v1.GraphDef.FromString(path.read_bytes())
