import math
import threading

import numpy as np
import pytest
from conftest import ENTROPY, MODELS, normalise

import tenon


def test_a_watch_sees_hosts_and_models_until_its_block_ends(erf):
    model = tenon.load(ENTROPY, bind={"p": lambda x: erf(x)}, threads=2)
    x = np.float32([9, 9])
    events = []
    with tenon.watch(events.append):
        erf(x)[:] = 0
        model.run({"scores": x})
    erf(x)
    x[:] = 0
    assert [event.name for event in events] == ["", "scores", "p", "log_p", "terms", "axis", "total", "entropy"]
    first = events[0]
    assert (first.op_type, first.attrs["_host_name"]) == ("HostCall", "erff")
    assert (first.inputs[0].tolist(), first.outputs[0].tolist()) == ([9, 9], [1, 1])
    assert not first.outputs[0].flags.writeable
    assert events[-2].attrs == {"keep_dims": False, "T": "float32", "Tidx": "int32"}


def test_a_watch_is_for_its_own_thread(erf):
    events = []
    with tenon.watch(events.append):
        thread = threading.Thread(target=erf, args=[1])
        thread.start()
        thread.join()
        erf(2)
    assert [event.inputs for event in events] == [(2,)]


def test_watches_nest_and_end_in_any_order(erf):
    first, second = [], []
    outer, inner = tenon.watch(first.append), tenon.watch(second.append)
    outer.__enter__()
    erf(1)
    inner.__enter__()
    erf(2)
    outer.__exit__(None, None, None)
    erf(3)
    inner.__exit__(None, None, None)
    erf(4)
    assert [[event.inputs[0] for event in events] for events in (first, second)] == [[1, 2], [2, 3]]


def test_a_watch_may_end_itself(erf):
    ends = []
    block = tenon.watch(lambda _: ends.append(block.__exit__(None, None, None)))
    block.__enter__()
    erf(1)
    erf(1)
    assert len(ends) == 1


@pytest.mark.parametrize("before", [False, True])
def test_a_watch_replaces_outputs(before):
    calls = []
    model = tenon.load(ENTROPY, bind={"p": lambda x: calls.append(x) or x})

    def replace(event):
        event.outputs = [[0.5, 0.5]]

    with tenon.watch(replace, only="p", before=before):
        assert model.run({"scores": [1, 1]})["entropy"] == pytest.approx(math.log(2))
    assert len(calls) == (not before)
    assert model.run({"scores": [1, 1]})["entropy"] == 0


@pytest.mark.parametrize("outputs, words", [(np.float32([1]), "list of 1"), ([np.ones(1)], "float64")])
def test_wrong_outputs_are_refused(erf, outputs, words):
    with tenon.watch(lambda event: setattr(event, "outputs", outputs)), pytest.raises(tenon.Error, match=words):
        erf([1])


def test_an_exception_in_a_watch_comes_back_as_itself(entropy):
    with tenon.watch(lambda _: 1 / 0, only=["Log"]), pytest.raises(ZeroDivisionError):
        entropy.run({"scores": [1]})


def test_a_watch_sees_the_turns_of_a_loop():
    events = []
    with tenon.watch(events.append, only="callback"):
        tenon.load(MODELS / "callbacks", bind={"callback": abs}).run({"x": 1})
    assert sorted(event.turn for event in events) == [-1, -1, 0, 1]


def test_the_numerics_check_names_the_op(entropy, caplog):
    scores = {"scores": [0, 1]}
    with tenon.check_numerics(), pytest.raises(tenon.Error, match="terms"):
        entropy.run(scores)
    with tenon.check_numerics(nan="ignore", infinity="warn"):
        assert np.isnan(entropy.run(scores)["entropy"])
    assert "log_p" in caplog.text


@pytest.mark.parametrize("threads", [1, 2])
def test_a_recording_holds_what_a_watch_sees(tmp_path, threads):
    model = tenon.load(ENTROPY, bind={"p": normalise}, threads=threads)
    seen = []
    with tenon.record(tmp_path / "run.tnr"), tenon.watch(seen.append):
        for scores in [1, 3], [1, 1, 2]:
            model.run({"scores": scores})
    recording = tenon.Recording(tmp_path / "run.tnr")
    assert (len(recording), recording.level, recording.is_complete) == (14, "values", True)
    for _ in range(2):
        for read, event in zip(list(recording), seen, strict=True):
            assert (read.op_type, read.name, read.call) == (event.op_type, event.name, event.call)
            np.testing.assert_equal((read.inputs, read.outputs), (event.inputs, event.outputs))


@pytest.mark.parametrize(
    "level, kept", [("health", tenon.Health("float32", (3,), 1, 2, 1.5, 1, 0)), ("structure", ("", "float32", (3,)))]
)
def test_a_recording_may_keep_less(tmp_path, erf, level, kept):
    with tenon.record(tmp_path / "run.tnr", level=level):
        erf([1, 2, np.nan])
    assert [event.inputs for event in tenon.Recording(tmp_path / "run.tnr")] == [(kept,)]


def test_a_recording_tells_of_an_exception(tmp_path):
    with pytest.raises(IndexError), tenon.record(tmp_path / "run.tnr"):
        tenon.load(ENTROPY, bind={"p": lambda x: x[5]}).run({"scores": [1]})
    assert "IndexError" in list(tenon.Recording(tmp_path / "run.tnr"))[-1].error


def test_what_cannot_be_recorded_or_read_is_refused(tmp_path, erf):
    with pytest.raises(tenon.Error, match="nonesuch"), tenon.record(tmp_path / "nonesuch/run.tnr"):
        pytest.fail("the block must not start")
    with tenon.record(tmp_path / "run.tnr"):
        erf(1)
        with pytest.raises(tenon.Error, match="same threads"):
            tenon.host(erf.library, erf.prototype, threads=2)(1)
        erf(2)
    assert len(tenon.Recording(tmp_path / "run.tnr")) == 2
    with pytest.raises(tenon.Error, match="entropy.pbtxt"):
        tenon.Recording(ENTROPY)


def test_a_replay_needs_no_binding_and_checks_the_inputs(tmp_path, entropy):
    with tenon.record(tmp_path / "run.tnr"):
        expected = entropy.run({"scores": [1, 3]})
        entropy.run({"scores": [1, 3]})
    with tenon.replay(tmp_path / "run.tnr", tenon.load(ENTROPY, threads=2)) as replayed:
        assert replayed.run({"scores": [1, 3]}) == expected
        with pytest.raises(tenon.Error) as caught:
            replayed.run({"scores": [1, 4]})
    assert caught.value.code == "check failed"
