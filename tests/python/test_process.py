"""Lifetimes, signals, forks and exits."""

import gc
import weakref

import pytest
from conftest import ENTROPY, HOSTS, run_python

import tenon


def test_cycles_through_callbacks_are_collected():
    class Owner:
        def __init__(self):
            self.model = tenon.load(ENTROPY, bind={"p": self.same})
            make = tenon.host(HOSTS, "owned(box_free) void *box_new(double (*f)(double x))", callbacks={"f": self.same})
            self.box = make()

        def same(self, x):
            return x

    owner = Owner()
    with tenon.watch(owner.same):
        owner.model.run({"scores": [1]})
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None
    assert tenon.host(HOSTS, "int boxes_living(void)")() == 0


def test_a_destructor_may_call_back_while_an_exception_unwinds():
    calls = []
    prototype = "owned(box_call_and_free) void *box_new(double (*f)(double x))"
    make = tenon.host(HOSTS, prototype, callbacks={"f": lambda x: calls.append(x) or x})
    with pytest.raises(ZeroDivisionError):
        print(make(), 1 / 0)
    assert calls == [0]


@pytest.mark.parametrize("block", ["contextlib.nullcontext()", "tenon.check_numerics()"])
def test_ctrl_c_stops_a_run_and_no_later_one(block):
    script = f"""
        import contextlib, os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loops = tenon.load(MODELS + "/loops")
        press = tenon.host(HOSTS, "float interrupt_at_one(float x)")
        early = tenon.load(MODELS + "/callbacks", bind={{"callback": press}})
        last = tenon.load(ENTROPY, bind={{"p": press}})
        inside = tenon.load(ENTROPY, bind={{"p": lambda x: press(x)}})

        def forever(x):
            if x == 1:
                threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            loops.run({{"n": 2**31 - 1 if x == 1 else 1, "x": [[1, 2]]}}, timeout=60)
            return x

        around = tenon.load(ENTROPY, bind={{"p": forever}})
        runs = [forever, lambda x: early.run({{"x": x}}), lambda x: last.run({{"scores": x}}, outputs="p")]
        runs += [lambda x: inside.run({{"scores": [x]}}), lambda x: around.run({{"scores": [x]}})]
        with {block}:
            for run in runs:
                signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook does for each cell
                try:
                    run(1)
                except KeyboardInterrupt as interrupt:
                    print("stopped", interrupt.__context__)
                run(0.25)
    """
    assert run_python(script) == "stopped None\n" * 5


def test_a_programs_own_handler_lets_the_run_finish():
    script = """
        import signal
        model = tenon.load(ENTROPY, bind={"p": tenon.host(HOSTS, "float interrupt_at_one(float x)")})
        model.run({"scores": [2]})
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        print(model.run({"scores": [1]})["entropy"] == 0)
    """
    assert run_python(script) == "noted\nTrue\n"


def test_a_forked_child_goes_on_with_threads_and_callbacks():
    script = """
        import os
        erf = tenon.host("libm.so.6", "stateless float erff(float x)", threads=3)
        model = tenon.load(ENTROPY, bind={"p": lambda x: erf(x)}, threads=3)
        x = {"scores": np.ones(200_000, np.float32)}
        expected = model.run(x)
        if not os.fork():
            sys.exit(model.run(x) != expected)
        print(os.wait()[1], model.run(x) == expected)
    """
    assert run_python(script) == "0 True\n"


def test_python_exits_with_everything_still_at_work(tmp_path):
    script = """
        import atexit, threading
        model = tenon.load(MODELS + "/callbacks", bind={"callback": abs}, threads=2)
        apply = tenon.host(HOSTS, "double apply_on_a_thread(double (*f)(double x), double x)", callbacks={"f": abs})
        box = tenon.host(HOSTS, "owned(box_free) void *box_new(double (*f)(double x))", callbacks={"f": abs})()
        started = threading.Barrier(3)

        def repeat(work):
            started.wait()
            while True:
                work()

        for work in lambda: model.run({"x": 1}), lambda: apply(1):
            threading.Thread(target=repeat, args=[work], daemon=True).start()
        started.wait()
        blocks = [tenon.watch(id), tenon.record(sys.argv[1])]
        for block in blocks:
            block.__enter__()
        atexit.register(lambda: print(apply(-2)))
    """
    assert run_python(script, tmp_path / "run.tnr") == "2.0\n"


def test_memory_stays_flat():
    script = """
        import contextlib, pickle
        erf = tenon.host("libm.so.6", "stateless float erff(float x)")
        join = tenon.host("libglib-2.0.so.0", "owned(g_free) char *g_strjoinv(const char *by, const char *words[n])")
        bound, called = (tenon.load(ENTROPY, bind={"p": p}) for p in (erf, abs))
        failing = tenon.load(ENTROPY, bind={"p": lambda x: x[9]})
        x = np.ones(4, np.float32)

        def fail(work):
            with contextlib.suppress(tenon.Error, IndexError):
                work()

        def watch():
            with tenon.watch(id):
                bound.run({"scores": x})

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        for name, count, work in [
            ("scalars", 1_000_000, lambda: erf(0.5)),
            ("arrays", 1_000_000, lambda: erf(x)),
            ("runs", 1_000_000, lambda: bound.run({"scores": x})),
            ("callables", 50_000, lambda: called.run({"scores": x})),
            ("strings", 30_000, lambda: join("-", [["ab", "cd"]], unused=1.5)),
            ("errors", 30_000, lambda: fail(lambda: erf(x, x))),
            ("exceptions", 30_000, lambda: fail(lambda: failing.run({"scores": x}))),
            ("watches", 5000, watch),
            ("models", 2000, lambda: pickle.loads(pickle.dumps(called)).run({"scores": x})),
        ]:
            for _ in range(count // 10):
                work()
            before = resident()
            for _ in range(count):
                work()
            if resident() - before > 2**19:
                print(name, resident() - before)
    """
    assert run_python(script) == ""
