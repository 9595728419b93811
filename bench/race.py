#!/usr/bin/env python3
"""Races one model in TensorFlow, TFLite and Tenon, and checks that their answers agree.

Run it with an interpreter that has TensorFlow:

    python bench/race.py model.pb --input x=batch.npy --output logits
    python bench/race.py saved_model_folder --input image=1x96x96x3 --threads 2

An input is an NPY file, or a shape to fill with seeded random float32 numbers. The runtimes take turns, and each is
given the best of its rounds' median times, so that a busy moment does not count against one of them.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
ROUND_SECONDS = 0.5  # as long as `tenon bench` takes


@dataclass
class Runner:
    name: str
    answers: Arrays
    time_round: Callable[[], float]  # gives seconds per call
    rounds: list[float] = field(default_factory=list)


@dataclass
class Frozen:
    """A model as a graph with no variables, and the tensors that stand for the names on the command line."""

    graph_def: Any
    feeds: dict[str, str]
    fetches: dict[str, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a binary GraphDef or a SavedModel folder")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE|SHAPE")
    parser.add_argument("--output", action="append", default=[], metavar="NAME", help="needed for a GraphDef")
    parser.add_argument("--signature", default="serving_default")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tolerance", type=float, default=1e-3, help="of Tenon's error, over the largest output")
    parser.add_argument("--onednn", action="store_true", help="turn on TensorFlow's oneDNN kernels")
    parser.add_argument("--tenon", type=Path, default=Path(__file__).resolve().parent.parent / "build" / "tenon")
    options = parser.parse_args()
    if not options.model.exists():
        parser.error(f"there is no model at {options.model}")
    if not options.tenon.is_file():
        parser.error(f"there is no command at {options.tenon}; run make, or give --tenon")
    if options.model.is_file() and not options.output:
        parser.error("a GraphDef needs at least one --output")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    return options


def read_inputs(texts: list[str]) -> Arrays:
    generator = np.random.default_rng(0)
    inputs = {}
    for text in texts:
        name, _, value = text.partition("=")
        if re.fullmatch(r"\d+(x\d+)*", value):
            inputs[name] = generator.standard_normal([int(size) for size in value.split("x")], dtype=np.float32)
        elif Path(value).is_file():
            inputs[name] = np.load(value)
        else:
            sys.exit(f"--input {text}: the value must be an NPY file, or a shape such as 1x28x28")
    return inputs


def median_seconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while len(times) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def freeze(tf: Any, options: argparse.Namespace, inputs: Arrays) -> Frozen:
    if options.model.is_file():
        graph_def = tf.GraphDef.FromString(options.model.read_bytes())
        return Frozen(graph_def, {n: tensor_name(n) for n in inputs}, {n: tensor_name(n) for n in options.output})
    convert_to_constants = import_module("tensorflow.python.framework.convert_to_constants")
    with tf.Session(graph=tf.Graph()) as session:
        signature = tf.saved_model.load(session, ["serve"], str(options.model)).signature_def[options.signature]

        def resolve(ports: Any, names: Any) -> dict[str, str]:
            return {name: ports[name].name if name in ports else tensor_name(name) for name in names}

        fetches = resolve(signature.outputs, options.output or sorted(signature.outputs))
        nodes = [name.partition(":")[0] for name in fetches.values()]
        graph_def = convert_to_constants.convert_variables_to_constants_from_session_graph(
            session, session.graph_def, nodes
        )
        return Frozen(graph_def, resolve(signature.inputs, inputs), fetches)


def tensorflow_runner(session: Any, holders: list[Any], results: dict[str, Any], inputs: Arrays) -> Runner:
    config_pb2 = import_module("tensorflow.core.protobuf.config_pb2")
    # Session.run spends tens of microseconds in Python, which would not be TensorFlow's kernels' fault.
    names = config_pb2.CallableOptions(feed=[t.name for t in holders], fetch=[t.name for t in results.values()])
    call, values = session._make_callable_from_options(names), list(inputs.values())
    return Runner("TensorFlow", dict(zip(results, call(*values))), lambda: median_seconds(lambda: call(*values)))


def tflite_runner(tf: Any, holders: list[Any], results: dict[str, Any], inputs: Arrays, threads: int) -> Runner:
    ends = list(results.values())
    needed = tf.graph_util.extract_sub_graph(ends[0].graph.as_graph_def(), [t.op.name for t in ends])
    flatbuffer = tf.lite.TFLiteConverter(needed, holders, ends).convert()
    interpreter = tf.lite.Interpreter(model_content=flatbuffer, num_threads=threads)
    interpreter.allocate_tensors()
    slots = [(port["index"], value) for port, value in zip(interpreter.get_input_details(), inputs.values())]

    def call() -> None:
        for index, value in slots:
            interpreter.set_tensor(index, value)
        interpreter.invoke()

    call()
    answers = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
    return Runner("TFLite", dict(zip(results, answers)), lambda: median_seconds(call))


def peer_runners(options: argparse.Namespace, inputs: Arrays) -> list[Runner]:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS=str(int(options.onednn)))
    tf = import_module("tensorflow").compat.v1  # it reads those settings as it loads
    tf.logging.set_verbosity(tf.logging.ERROR)
    frozen = freeze(tf, options, inputs)
    with tf.Graph().as_default() as graph:
        holders = [tf.placeholder(value.dtype, value.shape) for value in inputs.values()]
        cuts = dict(zip(frozen.feeds.values(), holders))
        results = dict(zip(frozen.fetches, tf.import_graph_def(frozen.graph_def, cuts, list(frozen.fetches.values()))))
    # With -1, ops run on the calling thread.
    config = tf.ConfigProto(intra_op_parallelism_threads=options.threads, inter_op_parallelism_threads=-1)
    runners = [tensorflow_runner(tf.Session(graph=graph, config=config), holders, results, inputs)]
    try:
        runners.append(tflite_runner(tf, holders, results, inputs, options.threads))
    except Exception as error:  # noqa: BLE001  (the converter raises many kinds)
        print(f"TFLite cannot run this model: {str(error).strip().splitlines()[0][:200]}", file=sys.stderr)
    return runners


def tenon_runner(options: argparse.Namespace, inputs: Arrays, outputs: list[str], folder: Path) -> Runner:
    arguments = [str(options.model), "--threads", str(options.threads)]
    if options.model.is_dir():
        arguments += ["--signature", options.signature]
    for number, (name, value) in enumerate(inputs.items()):
        np.save(folder / f"{number}.npy", value)
        arguments += ["--input", f"{name}={folder / f'{number}.npy'}"]
    for name in outputs:
        arguments += ["--output", name]

    def tenon(*words: str) -> str:
        done = subprocess.run([options.tenon, *words, *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr.strip() or f"tenon ended with status {done.returncode}")
        return done.stdout

    tenon("run", "--save", str(folder / "answers"))
    answers = {name: np.load(folder / "answers" / f"{re.sub('[/:]', '_', name)}.npy") for name in outputs}
    return Runner("Tenon", answers, lambda: int(tenon("bench").split()[-2]) * 1e-9)


def relative_error(answers: Arrays, expected: Arrays) -> float:
    """The largest difference, over the largest magnitude of its output. NaN equals NaN."""
    worst = 0.0
    for name, right in expected.items():
        got = answers[name]
        if got.shape != right.shape:
            return np.inf
        finite = np.isfinite(right) if right.dtype.kind in "fc" else np.zeros(right.shape, bool)
        if not np.array_equal(got[~finite], right[~finite].astype(got.dtype), equal_nan=right.dtype.kind in "fc"):
            return np.inf
        if finite.any():
            difference = np.nan_to_num(np.abs(got[finite] - right[finite]), nan=np.inf, posinf=np.inf)
            worst = max(worst, float(difference.max()) / max(float(np.abs(right[finite]).max()), 1e-30))
    return worst


def main() -> None:
    options = parse_arguments()
    inputs = read_inputs(options.input)
    peers = peer_runners(options, inputs)
    expected = peers[0].answers
    with tempfile.TemporaryDirectory() as folder:
        ours = tenon_runner(options, inputs, list(expected), Path(folder))
        for _ in range(options.rounds):
            for runner in [*peers, ours]:
                runner.rounds.append(runner.time_round())

    print(f"{'':12}{'microseconds':>14}{'over Tenon':>12}{'error':>10}")
    for runner in [*peers, ours]:
        best, error = min(runner.rounds), relative_error(runner.answers, expected)
        print(f"{runner.name:12}{best * 1e6:14.1f}{best / min(ours.rounds):12.2f}{error:10.1e}")
    if relative_error(ours.answers, expected) > options.tolerance:
        sys.exit(f"Tenon's answers differ from TensorFlow's by more than {options.tolerance}")


if __name__ == "__main__":
    main()
