"""Compares first-generation control flow with TensorFlow: random nests of conditions and loops, and recurrent networks,
each as it is built, after Grappler, and lowered from If and While.

An argument gives the number of graphs.
"""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import function
from tensorflow.python.grappler import tf_optimizer

TENON = os.environ.get("BUILD_DIR", "build") + "/tenon"
tf.disable_eager_execution()


def nest(rng, values, flags, depth):
    """A float32[3] made of `values` under `flags`."""

    def inner(*more):
        return nest(rng, values + list(more), flags, depth - 1)

    def flag():
        return rng.choice(flags) if rng.random() < 0.7 else tf.reduce_sum(rng.choice(values)) > 0.1

    a, b = rng.choice(values), rng.choice(values[-2:])
    kind = rng.randrange(13) if depth else 13 + rng.randrange(4)
    if kind == 0:
        return tf.cond(flag(), inner, inner)
    if kind == 1:
        first, second = tf.cond(flag(), lambda: (inner(), a), lambda: (tf.ones([3]), inner()))
        return inner(first) - second
    if kind == 2:
        return tf.case([(flag(), inner), (flag(), lambda: a * 2)], default=inner)
    if kind == 3:
        turns = rng.randrange(4)
        return tf.while_loop(lambda i, _: i < turns, lambda i, v: (i + 1, inner(v)), [0, a])[1]
    if kind == 4:
        return tf.reduce_mean(tf.map_fn(inner, tf.stack([a, b])), 0)
    if kind == 5:
        return tf.scan(inner, tf.stack([a, b, a]))[-1]
    if kind == 6:
        return tf.foldl(inner, tf.stack([a, b]), initializer=b)
    if kind == 7:
        with tf.control_dependencies([tf.debugging.assert_less(a, 1e30)]):
            return inner() + 1
    if kind == 8:
        shapes = [tf.TensorShape([None, 3])]
        grown = tf.while_loop(
            lambda v: tf.shape(v)[0] < 3, lambda v: [tf.concat([v, [inner(v[-1])]], 0)], [a[None]], shapes
        )
        return tf.reduce_mean(tf.nest.flatten(grown)[0], 0)
    if kind == 9:
        return tf.switch_case(tf.cast(flag(), tf.int32) + tf.cast(flag(), tf.int32), [inner, lambda: b, inner])
    if kind == 10:
        return inner(inner())
    if kind == 11:
        shared = flag()
        first = tf.cond(shared, lambda: tf.sin(a) + b, lambda: a)
        return tf.cond(shared, lambda: tf.sin(a) * first, lambda: first + 1)
    if kind == 12:
        return tf.while_loop(
            lambda i, v: tf.cond(i < 2, lambda: tf.reduce_sum(v) < 9, lambda: False),
            lambda i, v: (i + 1, inner(v)),
            [0, b],
        )[1]
    return [lambda: tf.tanh(a + b), lambda: a * 0.5 - b, lambda: tf.constant([1.0, 2, 3]), lambda: b][kind - 13]()


def recurrent(rng, x, flags):
    rows = tf.stack([x, x * 2, -x, x + 1])[:, None, :] * tf.ones([1, 2, 1])
    weights = tf.constant(np.random.default_rng(1).normal(size=(6, 3)), tf.float32)

    def run(rows):
        inputs = tf.TensorArray(tf.float32, 4).unstack(rows)

        def step(i, state, outputs):
            fresh = tf.tanh(tf.concat([state, inputs.read(i)], 1) @ weights)
            state = tf.cond(flags[0], lambda: fresh * 0.5, lambda: fresh)
            return i + 1, state, outputs.write(i, state)

        outputs = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        outputs = tf.while_loop(lambda i, *_: i < 4, step, [0, tf.zeros([2, 3]), outputs])[2]
        return outputs.stack() if rng.random() < 0.5 else tf.reshape(outputs.concat(), [4, 2, 3])

    return tf.reduce_sum(run(rows) + run(rows[::-1])[::-1], [0, 1])


def build(seed, is_lowered):
    rng = random.Random(seed)
    (tf.enable_control_flow_v2 if is_lowered else tf.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [3], "x")
        p, q = tf.placeholder(tf.bool, [], "p"), tf.placeholder(tf.bool, [], "q")

        def model(x, p, q):
            x, p, q = tf.ensure_shape(x, [3]), tf.ensure_shape(p, []), tf.ensure_shape(q, [])
            flags = [p, q, p, tf.constant(seed % 2 == 0), tf.placeholder_with_default(seed % 3 == 0, [])]
            y = nest(rng, [x, tf.cos(x)], flags, 2 + seed % 3)
            return recurrent(rng, y, flags) if seed % 5 == 0 else y

        is_called = seed % 7 == 0 and not is_lowered
        tf.identity((function.Defun(tf.float32, tf.bool, tf.bool)(model) if is_called else model)(x, p, q), "y")
    return graph


def optimise(graph):
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.min_graph_nodes = -1
    config.graph_options.rewrite_options.remapping = config.graph_options.rewrite_options.OFF
    meta_graph = tf.MetaGraphDef(graph_def=graph.as_graph_def())
    meta_graph.collection_def["train_op"].node_list.value.append("y")
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def compare(path, feeds, expected):
    inputs = [f"--input={name}={str(value).lower()}" for name, value in feeds.items()]
    out = path.with_suffix(".out")
    command = [TENON, "run", path, *inputs, "--output=y", f"--save={out}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        return done.stderr.strip()[:400]
    got = np.load(out / "y.npy")
    return "" if np.allclose(got, expected, 1e-3, 1e-4) else f"{got} is not {expected}"


def forms_of(seed):
    graph = build(seed, False)
    yield "built", graph.as_graph_def()
    for form, source in [("optimised", graph), ("lowered", build(seed, True))]:
        # Some builds of TensorFlow now and then fail to hand a graph to Grappler.
        with contextlib.suppress(tf.errors.InvalidArgumentError, ValueError):
            yield form, optimise(source)


def check(folder, seed):
    """Yields each run's problem, or ""."""
    for form, graph_def in forms_of(seed):
        path = folder / f"{seed}_{form}.pb"
        path.write_bytes(graph_def.SerializeToString())
        names = {node.name for node in graph_def.node}
        with tf.Graph().as_default(), tf.Session() as session:
            tf.import_graph_def(graph_def, name="")
            for p, q in [(True, False), (False, True)]:
                feeds = {name: value for name, value in {"x": [0.5, -1, 2], "p": p, "q": q}.items() if name in names}
                try:
                    expected = session.run("y:0", {f"{name}:0": value for name, value in feeds.items()})
                except tf.errors.InvalidArgumentError:  # Grappler has left the side taken with no value
                    continue
                problem = compare(path, feeds, expected)
                yield problem and f"{path.name}, p={p}: {problem}"


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    with tempfile.TemporaryDirectory() as folder:
        runs = [problem for seed in range(count) for problem in check(Path(folder), seed)]
    problems = [problem for problem in runs if problem]
    print(*problems, f"{len(problems)} of {len(runs)} runs differ", sep="\n")
    sys.exit(bool(problems) or len(runs) < 2 * count)


if __name__ == "__main__":
    main()
