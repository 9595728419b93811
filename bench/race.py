#!/usr/bin/env python3
"""Races models in Tenon and in each rival that reads them, checks the answers, and prints a table in Markdown.

    python bench/race.py models/*.pb models/*.tflite models/*.onnx --python ort/bin/python --python tf/bin/python

A model is NAME.pb, NAME.onnx, NAME.tflite or a SavedModel folder NAME, with each input beside it as NAME.INPUT.npy.
Files of one NAME share a row. NAME.int8.onnx and NAME.int8.tflite have a row of their own; for the second, Tenon
converts NAME.pb. The environment variable OPENVINO gives the path of libopenvino_c.so.

The runtimes take turns, and each gets the best of its rounds' median times, so that a busy moment counts against none.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BENCH = Path(__file__).resolve().parent
READS = {
    "TensorFlow": ("", ".pb"),
    "TFLite": (".tflite",),
    "ONNX Runtime": (".onnx",),
    "OpenVINO": (".pb", ".onnx", ".tflite"),
}
FLOAT_TOLERANCE = 1e-3
INT8_ALLOWANCE = 1.5  # times a rival's distance from the float answer


@dataclass
class Entrant:
    name: str
    answer: np.ndarray
    time_round: Callable[[], float]  # gives seconds per call


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--output", default="y", help="the tensor to fetch; y by default")
    parser.add_argument("--python", action="append", help="an interpreter in which to look for rivals; may be repeated")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tenon", type=Path, default=BENCH.parent / "build" / "tenon")
    options = parser.parse_args()
    for path in [*options.models, options.tenon]:
        if not path.exists():
            parser.error(f"there is no {path}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    return options


def inputs_of(model: Path) -> dict[str, str]:
    name = model.name.partition(".")[0]
    return {path.stem.partition(".")[2]: str(path) for path in sorted(model.parent.glob(f"{name}.*.npy"))}


def float_twin(model: Path) -> Path:
    return model.with_name(model.name.replace(".int8", "").replace(".tflite", ".pb"))


def enter_tenon(model: Path, options: argparse.Namespace, folder: Path) -> Entrant:
    feeds = [f"{name}={path}" for name, path in inputs_of(model).items()]
    common = [f"--threads={options.threads}", f"--output={options.output}", *(f"--input={feed}" for feed in feeds)]

    def tenon(*words: str | Path) -> str:
        done = subprocess.run([options.tenon, *words, *common], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr.strip() or f"tenon ended with status {done.returncode}")
        return done.stdout

    if model.name.endswith(".int8.tflite"):
        calibration = [f"--calibrate={feed}" for feed in feeds]
        tenon("convert", float_twin(model), folder / "int8.pb", "--precision=int8", *calibration)
        model = folder / "int8.pb"
    elif model.suffix == ".tflite":
        model = float_twin(model)
    tenon("run", model, "--save", folder)
    answer = np.load(folder / f"{re.sub('[/:]', '_', options.output)}.npy")
    return Entrant("Tenon", answer, lambda: int(tenon("bench", model).split()[-2]) * 1e-9)


def enter_rival(rival: str, model: Path, options: argparse.Namespace, folder: Path, stack: ExitStack) -> Entrant | None:
    """Starts the rival in the first interpreter in which it runs the model."""
    answer = folder / "rival.npy"
    job = {"rival": rival, "model": str(model), "inputs": inputs_of(model), "answer": str(answer)}
    job_line = json.dumps(job | {"output": options.output, "threads": options.threads})
    errors = stack.enter_context(tempfile.TemporaryFile("w+"))
    for python in options.python or [sys.executable]:
        pipe = subprocess.PIPE
        worker = subprocess.Popen([python, BENCH / "rivals.py"], stdin=pipe, stdout=pipe, stderr=errors, text=True)
        stack.enter_context(worker)
        if ask(worker, job_line) == "ready":
            return Entrant(rival, np.load(answer), lambda: float(ask(worker, "")))
    errors.seek(0)
    cause = errors.read().strip().rpartition("\n")[2]
    print(f"{rival} does not run {model}: {cause[:200]}", file=sys.stderr)
    return None


def ask(worker: subprocess.Popen[str], line: str) -> str:
    assert worker.stdin and worker.stdout
    print(line, file=worker.stdin, flush=True)
    return str(worker.stdout.readline()).strip()


def distance(answer: np.ndarray, right: np.ndarray) -> float:
    if answer.size != right.size:
        return np.inf
    difference = answer.ravel().astype(float) - right.ravel()
    return float(np.linalg.norm(difference) / max(float(np.linalg.norm(right)), 1e-30))


def agrees(ours: Entrant, rivals: list[Entrant], exact: np.ndarray | None) -> bool:
    """In float, with every rival. In INT8, about as near the float answer as the nearest of them."""
    if exact is None:
        return all(distance(ours.answer, rival.answer) < FLOAT_TOLERANCE for rival in rivals)
    nearest = min((distance(rival.answer, exact) for rival in rivals), default=np.inf)
    return distance(ours.answer, exact) < INT8_ALLOWANCE * nearest + 0.01


def race(files: list[Path], options: argparse.Namespace) -> tuple[dict[str, float], bool]:
    """Gives each runtime's best time on any of the files, and whether Tenon's answer is right."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = enter_tenon(files[0], options, folder)
        exact = enter_tenon(float_twin(files[0]), options, folder).answer if ".int8." in files[0].name else None
        pairs = [(rival, file) for file in files for rival, suffixes in READS.items() if file.suffix in suffixes]
        rivals = list(filter(None, (enter_rival(rival, file, options, folder, stack) for rival, file in pairs)))
        best: dict[str, float] = {}
        for entrant in [*rivals, ours] * options.rounds:
            best[entrant.name] = min(entrant.time_round(), best.get(entrant.name, np.inf))
        return best, agrees(ours, rivals, exact)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    options = parse_arguments()
    rows: dict[str, list[Path]] = {}
    for model in sorted(options.models):
        rows.setdefault(model.stem, []).append(model)
    columns = [*READS, "Tenon"]
    print_row("model", *columns, "best rival / Tenon")
    print("|---" * (len(columns) + 2) + "|")
    ratios, wrong = [], []
    for name, files in rows.items():
        best, is_right = race(files, options)
        ratios.append(min((best[rival] for rival in READS if rival in best), default=np.nan) / best["Tenon"])
        times = (f"{best[column] * 1e6:,.0f}" if column in best else "-" for column in columns)
        print_row(name, *times, f"{ratios[-1]:.2f}" if is_right else "WRONG")
        if not is_right:
            wrong.append(name)
    print(f"\nMicroseconds for one call. The geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")
    if wrong:
        sys.exit(f"Tenon's answer is wrong for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
