"""Makes the models in tests/formats/models, which `make test` uses in place of TensorFlow.

Run it from the project's root. It leaves alone the files named saved_by_*, which Tenon wrote and must go on reading.
"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import zoo
from tensorflow.core.protobuf import saved_model_pb2

FOLDER = Path("tests/formats/models")


def make_callbacks(path: Path) -> None:
    """One host node, in a function that is called twice and from a loop."""

    def call_back(x: Any) -> Any:
        return tf.reshape(tf.numpy_function(np.negative, [x], tf.float32, stateful=False, name="callback"), [])

    inner = tf.function(call_back, autograph=False)

    def serve(x: Any) -> zoo.Arrays:
        looped = tf.while_loop(lambda i, _: i < 2, lambda i, value: (i + 1, inner(value)), (0, x))[1]
        return {"first": inner(x), "second": inner(x + 1), "looped": looped}

    zoo.export(path, tf.Module(), serve, {"x": np.array(1, np.float32)})


def make_old_loop(path: Path) -> None:
    zoo.v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        tf.identity(tf.while_loop(lambda i: i < 3, lambda i: (i + 1,), (0,))[0], name="y")
    zoo.v1.enable_control_flow_v2()
    path.write_bytes(graph.as_graph_def().SerializeToString())


def make_tables(path: Path) -> None:
    root = tf.Module()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "words.txt").write_text("no\nyes\n")
        words = tf.lookup.TextFileInitializer(f"{folder}/words.txt", tf.string, -2, tf.int64, -1)
        root.tables = [
            tf.lookup.StaticHashTable(words, -1),
            tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -2),
            tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -3, "", "gone", initial_num_buckets=4),
        ]
        root.tables[1].insert(["maybe"], tf.constant([20], tf.int64))
        root.tables[2].insert(["yes"], tf.constant([30], tf.int64))
        inputs = {"x": np.array([b"a"], object)}
        zoo.export(path, root, lambda x: {"y": tf.stack([table.lookup(x) for table in root.tables])}, inputs)


def trim(path: Path) -> None:
    """Drops what is large and read only by TensorFlow's Python."""
    saved = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    for meta_graph in saved.meta_graphs:
        meta_graph.meta_info_def.ClearField("stripped_op_list")
    path.write_bytes(saved.SerializeToString(deterministic=True))


def main() -> None:
    for old in FOLDER.glob("*"):
        if not old.name.startswith("saved_by_"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
    make_callbacks(FOLDER / "callbacks")  # first, so that its token is pyfunc_0
    make_tables(FOLDER / "tables")
    make_old_loop(FOLDER / "old_loop.pb")

    answers: zoo.Arrays = {}
    for model in (model for model in zoo.MODELS if model.is_fixture):
        inputs = model.make(FOLDER / model.name)
        answers |= {f"{model.name}/in/{key}": value for key, value in inputs.items()}
        outputs = zoo.run_in_session(FOLDER / model.name, inputs)
        answers |= {f"{model.name}/out/{key}": value for key, value in outputs.items()}
    with tf.Graph().as_default() as graph:
        for name, value in answers.items():
            tf.constant(value, name=name)
    (FOLDER / "answers.pb").write_bytes(graph.as_graph_def().SerializeToString())
    for path in FOLDER.glob("*/saved_model.pb"):
        if not path.parent.name.startswith("saved_by_"):
            trim(path)


if __name__ == "__main__":
    main()
