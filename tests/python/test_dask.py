import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from conftest import ROOT, TONE_LEVELS, TONES

import tenon

distributed = pytest.importorskip("distributed")
EXAMPLE = ROOT / "examples/dask/score.py"


def write_calls(folder, count):
    frames = np.load(ROOT / "examples/demo/call.npy").reshape(-1, 200)
    heard = "444 222 ### "
    random = np.random.default_rng(0)
    expected = {}
    for i in range(count):
        chosen = random.integers(len(frames), size=8)
        np.save(folder / f"{i}.npy", frames[chosen].ravel())
        expected[folder / f"{i}.npy"] = "".join(heard[frame] for frame in chosen)
    return expected


def test_every_answer_comes_once_though_a_worker_is_killed(tmp_path, capsys):
    example = runpy.run_path(str(EXAMPLE))
    expected = write_calls(tmp_path, 40)
    library = shutil.copy(TONES, tmp_path)
    gate, log = tmp_path / "gate", tmp_path / "log"

    class Witness:
        """Stands for the model's last op. It notes each load, and holds each worker at its third file."""

        def __reduce__(self):
            return make_witness, ()

        def __call__(self, *inputs):
            raise AssertionError("only workers run the model")

    def make_witness():
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        calls = []

        def gather(table, indices, axis):
            calls.append(None)
            while len(calls) > 2 and not gate.exists():
                time.sleep(0.01)
            return table[indices]

        return gather

    bindings = {"tone_levels": tenon.host(library, TONE_LEVELS), "GatherV2": Witness()}
    model = tenon.load(ROOT / "examples/demo/dial.pb", bind=bindings)
    answers = []
    with example["start_cluster"]() as cluster, distributed.Client(cluster) as client:
        workers = list(client.run(os.getpid).values())
        assert len(set(workers)) == 2 and os.getpid() not in workers
        for answer in example["score_files"](client, model, list(expected)):
            answers.append(answer)
            if len(answers) == 3:
                os.remove(library)
                os.kill(workers[0], signal.SIGKILL)
                gate.touch()
    assert sorted(answers) == sorted(expected.items())
    loads = Counter(map(int, log.read_text().split()))
    assert set(loads) >= set(workers) and set(loads.values()) == {1}
    assert "40 of 40 files" in capsys.readouterr().err


def test_the_example_runs_as_a_script(tmp_path):
    expected = write_calls(tmp_path, 3)
    command = [sys.executable, "-B", EXAMPLE, tmp_path, "--library", TONES]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout.splitlines()
    assert sorted(lines) == [f"{path.name!r}: {keys!r}" for path, keys in expected.items()]
