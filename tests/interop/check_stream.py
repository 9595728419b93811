"""TensorFlow's debug server receives `tenon run --stream`, and `tenon serve` receives TensorFlow. All on loopback."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np
import tensorflow as tf
from tensorflow.python.debug.lib import debug_data, debug_service_pb2_grpc, debug_utils, grpc_debug_server

TENON = str(Path(os.environ.get("BUILD_DIR", "build")) / "tenon")
CHAIN_LENGTH = 50_000
v1 = tf.compat.v1


def awkward_values() -> dict[str, Any]:
    return {
        "floats": np.random.default_rng(1).random((1200, 1024), np.float32),
        "long_strings": np.array([b"", b"spam", b"A" * 2_560_000, b"B" * 2_560_000, b"egg", b""], object),
        "short_strings": np.array([b"string %d" % i for i in range(500_000)], object),
        "no_floats": np.zeros((0, 3), np.float32),
        "no_strings": np.zeros((0,), object),
        "flags": np.array([True, False]),
        "halves": np.array([0.5, -2], np.float16),
        "complex": np.array(1 + 2j),
    }


def add_constants() -> list[Any]:
    return [
        tf.constant(value, tf.string if value.dtype == object else None, name=name)
        for name, value in awkward_values().items()
    ]


def chain_def() -> Any:
    graph = v1.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = tf.float32.as_datatype_enum
    for i in range(CHAIN_LENGTH):
        name = f"a_scope_with_a_long_name/that_makes_the_graph_large/neg_{i}"
        node = graph.node.add(name=name, op="Neg", input=[graph.node[-1].name])
        node.attr["T"].type = tf.float32.as_datatype_enum
    assert graph.ByteSize() > 4 << 20
    return graph


def assert_same(got: Any, expected: Any) -> None:
    assert got.shape == expected.shape and got.tolist() == expected.tolist()


@dataclass
class Received:
    address: str = ""
    graphs: list[Any] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)
    values: dict[str, list[Any]] = field(default_factory=dict)


@contextmanager
def tensorflow_server(workers: int = 4, **limits: int) -> Iterator[Received]:
    received = Received()

    class Handler(grpc_debug_server.EventListenerBaseStreamHandler):  # type: ignore[misc]
        def on_core_metadata_event(self, event: Any) -> None:
            received.runs.append(json.loads(event.log_message.message))

        def on_graph_def(self, graph_def: Any, device_name: Any, wall_time: int) -> None:
            received.graphs.append(graph_def)

        def on_value_event(self, event: Any) -> None:
            key = event.summary.value[0].node_name
            received.values.setdefault(key, []).append(debug_data.load_tensor_from_event(event))

    options = [(f"grpc.{name}", value) for name, value in limits.items()]
    server = grpc.server(futures.ThreadPoolExecutor(workers), options=options)  # with the default limit on messages
    servicer = grpc_debug_server.EventListenerBaseServicer(0, Handler)
    debug_service_pb2_grpc.add_EventListenerServicer_to_server(servicer, server)
    received.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield received
    finally:
        server.stop(0).wait(10)


def tenon(*arguments: str | Path) -> str:
    return subprocess.run(
        [TENON, *map(str, arguments)], check=True, stdout=subprocess.PIPE, timeout=120
    ).stdout.decode()


def stream(folder: Path, graph_def: Any, *options: str, workers: int = 4) -> Received:
    model = folder / "model.pb"
    model.write_bytes(graph_def.SerializeToString())
    with tensorflow_server(workers) as received:
        tenon("run", model, "--stream", received.address, *options)
    return received


def check_sending_values(folder: Path) -> None:
    with tf.Graph().as_default() as graph:
        add_constants()
    received = stream(folder, graph.as_graph_def(), *(f"--output={name}" for name in awkward_values()))
    assert len(received.values) == len(awkward_values())
    for name, expected in awkward_values().items():
        (got,) = received.values[f"{name}:0:DebugIdentity"]
        assert_same(got, expected)


def check_sending_chain(folder: Path) -> None:
    chain = chain_def()
    last = chain.node[-1].name
    received = stream(folder, chain, "--input", "x=3", "--watch", "neg_4999[89]$", "--repeat", "20", workers=1)
    (graph,) = received.graphs
    inputs = {node.name: list(node.input) for node in graph.node}
    assert all(inputs[node.name] == list(node.input) for node in chain.node)
    assert sorted(run["session_run_index"] for run in received.runs) == list(range(20))
    assert (received.runs[0]["input_names"], received.runs[0]["output_names"]) == (["x:0"], [f"{last}:0"])
    assert len(received.values) == 2 and received.values[f"{last}:0:DebugIdentity"] == [3] * 20


def check_sending_variables(folder: Path) -> None:
    target = "u/Assign"
    for is_resource in (False, True):
        with tf.Graph().as_default() as graph:
            v1.Variable(tf.constant([5.0, 3.0], name="u_init"), name="u", use_resource=is_resource)
        received = stream(folder, graph.as_graph_def(), "--target", target, "--repeat", "2", workers=1)
        assert (received.runs[0]["target_nodes"], received.runs[0]["output_names"]) == ([target], [])
        assert_same(received.values["u_init:0:DebugIdentity"][0], np.array([5, 3]))
        before, after = received.values["u:0:DebugIdentity"]
        assert not before.initialized
        assert_same(after, np.array([5, 3]))
        assert is_resource or received.values["u/Assign:0:DebugIdentity"][0].tolist() == [5, 3]


def check_retrying(folder: Path) -> None:
    with tf.Graph().as_default() as graph:
        tf.negative(v1.placeholder(tf.float32, (), name="x"), name="y")
    model = folder / "model.pb"
    model.write_bytes(graph.as_graph_def().SerializeToString())
    for limits in ({"max_concurrent_streams": 4}, {"max_concurrent_streams": 1}, {"max_connection_age_ms": 300}):
        for policy in ("fail", "drop"):
            with tensorflow_server(4, **limits) as received:
                options = ("--repeat", "3000", "--stream", received.address, "--stream-on-fault", policy)
                tenon("run", model, "--input", "x=3", *options)
            assert sorted(run["session_run_index"] for run in received.runs) == list(range(3000)), limits
            assert received.values["y:0:DebugIdentity"] == [-3] * 3000, limits


def check_compression(address: str) -> None:
    with grpc.insecure_channel(address, compression=grpc.Compression.Gzip) as channel:
        send = channel.stream_stream("/tensorflow.EventListener/SendEvents")
        try:
            list(send(iter([bytes(10_000)]), timeout=30))
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNIMPLEMENTED, error
        else:
            raise AssertionError("a compressed message was accepted")


def check_receiving_compressed(_: Path) -> None:
    with subprocess.Popen([TENON, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            check_compression(server.stdout.readline().removeprefix("listening on ").strip())
        finally:
            server.send_signal(signal.SIGINT)


def run_watched(session: Any, address: str, fetches: Any, feeds: Any = None, **watch: str) -> None:
    options = v1.RunOptions()
    debug_utils.watch_graph(options, session.graph, debug_urls=[f"grpc://{address}"], **watch)
    session.run(fetches, feeds, options=options)


def send_from_tensorflow(address: str) -> None:
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with v1.Session(graph=tf.Graph(), config=config) as session:
        run_watched(session, address, add_constants())
        u = v1.Variable(tf.constant([5.0, 3.0], name="u_init"), name="u", use_resource=False)
        w = v1.Variable(1.0, name="w", use_resource=True)
        run_watched(session, address, [u.initializer, w.initializer], node_name_regex_allowlist="[uw]")
    with v1.Session(graph=tf.Graph(), config=config) as session:
        chain = chain_def()
        tf.import_graph_def(chain, name="")
        run_watched(session, address, chain.node[-1].name + ":0", {"x:0": 3}, node_name_regex_allowlist=".*_49998$")


def check_receiving(folder: Path) -> None:
    recording, arrays = folder / "served.tnr", folder / "arrays"
    command = [TENON, "serve", "--port", "0", "--record", str(recording)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            send_from_tensorflow(server.stdout.readline().removeprefix("listening on ").strip())
        finally:
            server.send_signal(signal.SIGINT)
        out, err = server.communicate(timeout=30)
    assert server.returncode == 0 and not err, err
    assert "u_init:0:DebugIdentity  Const  float32 [2]  [5, 3]" in out, out
    assert "neg_49998:0:DebugIdentity  Neg  float32 []  -3" in out and "feeds x:0" in out, out
    assert max(int(line.split()[4]) for line in out.splitlines() if " graph of " in line) > CHAIN_LENGTH

    ops = {op["name"]: op for op in map(json.loads, tenon("show", recording, "--json").splitlines())}
    assert (ops["u"]["op_type"], ops["w"]["op_type"]) == ("VariableV2", "VarHandleOp")
    tenon("export", recording, "--to", "npy", arrays)
    files = {entry["name"]: entry["file"] for entry in map(json.loads, (arrays / "index.jsonl").open())}
    for name, expected in awkward_values().items():
        assert_same(np.load(arrays / files[name]), expected)


def main() -> None:
    signal.alarm(600)  # TensorFlow would wait for ever for a reply that does not come
    with tempfile.TemporaryDirectory() as name:
        sending = (check_sending_values, check_sending_chain, check_sending_variables, check_retrying)
        for check in (*sending, check_receiving, check_receiving_compressed):
            check(Path(name))
    print("TensorFlow and Tenon receive each other's debug streams")


if __name__ == "__main__":
    main()
