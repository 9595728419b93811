"""`check`, `diff` and `--replay` on what `tenon serve` records of TensorFlow, on loopback.

Given a folder, it keeps the model and one recording there; those are the fixtures served.* of tests/formats/recording.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.debug.lib import debug_utils

TENON = str(Path(os.environ.get("BUILD_DIR", "build")) / "tenon")
RUN = ("--input=x=[1, 2, 3, 4]", "--output=z", "--repeat=2")
BINDINGS = (
    "--bind=sine=libm.so.6:float sinf(float x)",
    "--bind=parts=libm.so.6:float frexpf(float x, int &exponent)",
    "--bind=squash=libm.so.6:float tanhf(float x)",
)
v1 = tf.compat.v1


def build() -> Any:
    x = v1.placeholder(tf.float32, (4,), name="x")
    low, high = tf.split(x * (tf.constant(1.0) + tf.constant(2.0)), 2, name="halves")
    sine = tf.numpy_function(np.sin, [low], tf.float32, name="sine")
    fraction, exponent = tf.numpy_function(np.frexp, [high], [tf.float32, tf.int32], name="parts")
    with tf.control_dependencies([tf.no_op(name="gate")]):
        row = tf.reshape(sine + fraction * tf.cast(exponent, tf.float32), [1, 2])
    y = tf.nn.relu(tf.nn.bias_add(row @ tf.constant([[0.1, 0.2], [0.3, -0.4]]), [0.5, 2.0]), name="y")

    def body(turn: Any, value: Any) -> tuple[Any, Any]:
        return turn + 1, tf.reshape(tf.numpy_function(np.tanh, [value], tf.float32, name="squash"), [1, 2])

    _, looped = tf.while_loop(lambda turn, _: turn < 3, body, [0, y])
    return tf.add(tf.cond(x[0] > 0, lambda: y * y, lambda: -y), looped, name="z")


def serve(folder: Path, is_optimized: bool) -> None:
    config = v1.ConfigProto()
    if not is_optimized:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    command = [TENON, "serve", "--port", "0", "--quiet", "--record", str(folder / "served.tnr")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().removeprefix("listening on ").strip()
            with v1.Session(graph=tf.Graph(), config=config) as session:
                z = build()
                (folder / "served.pb").write_bytes(session.graph.as_graph_def().SerializeToString())
                options = v1.RunOptions()
                debug_utils.watch_graph(options, session.graph, debug_urls=[f"grpc://{address}"])
                for _ in range(2):
                    np.save(folder / "z.npy", session.run(z, {"x:0": [1, 2, 3, 4]}, options=options))
        finally:
            server.send_signal(signal.SIGINT)


def tenon(*arguments: str | Path, status: int = 0) -> str:
    result = subprocess.run([TENON, *map(str, arguments)], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def check_port(folder: Path) -> None:
    model, served, own = folder / "served.pb", folder / "served.tnr", folder / "own.tnr"
    wrong = "--bind=squash=libm.so.6:float atanf(float x)"
    assert "tanhf for squash: 6 calls" in tenon("check", served, *BINDINGS)
    assert "call 1 of 'while/" in tenon("check", served, wrong, status=1)
    tenon("run", model, *RUN, "--replay", served, "--expect", folder)
    tenon("run", model, *RUN, *BINDINGS, "--record", own, "--expect", folder)
    tenon("diff", served, own, "--tolerance=1e-5")
    tenon("diff", own, served, "--tolerance=1e-5")
    tenon("run", model, *RUN, *BINDINGS, wrong, "--record", own)
    assert "squash (PyFunc)" in tenon("diff", served, own, "--tolerance=1e-5", status=1).splitlines()[0]


def main() -> None:
    signal.alarm(600)  # TensorFlow would wait for ever for a reply that does not come
    if len(sys.argv) > 1:
        serve(Path(sys.argv[1]), is_optimized=True)
        return
    with tempfile.TemporaryDirectory() as name:
        for choose_control_flow in (v1.enable_control_flow_v2, v1.disable_control_flow_v2):
            choose_control_flow()
            for is_optimized in (False, True):
                serve(Path(name), is_optimized)
                check_port(Path(name))
    print("A port is checked against TensorFlow's own values")


if __name__ == "__main__":
    main()
