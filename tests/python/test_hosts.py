import gc
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import HOSTS, ROOT

import tenon
from tenon import Spec

APPLY = "double apply(double (*f)(double x), double x)"


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def read_only(array):
    array.flags.writeable = False
    return array


def copier(ctype):
    return tenon.host("libc.so.6", f"void memcpy({ctype} &to, const {ctype} &from, size_t size = @size)")


def test_a_host_describes_itself():
    frexp = tenon.host("libm.so.6", "stateless double frexp(double x, int &exponent)")
    assert (frexp.name, frexp.library, frexp.stateless) == ("frexp", "libm.so.6", True)
    assert frexp.inputs == (Spec("x", "float64", ()),)
    assert frexp.outputs == (Spec("return", "float64", ()), Spec("exponent", "int32", ()))
    assert frexp.infer(Spec("", "float32", (None, 3)))[1] == Spec("exponent", "int32", (None, 3))
    assert frexp(8) == (0.5, 4)
    assert [type(value) for value in frexp(8.0)] == [np.float64, np.int32]


LAYOUTS = {
    "dense": lambda x: x,
    "strided": lambda x: x[::-1, ::2],
    "column-major": np.asfortranarray,
    "byte-swapped": lambda x: x.astype(">f4"),
    "read-only": read_only,
    "misaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1),
    "broadcast": lambda x: np.broadcast_to(x[0], (2, 4)),
    "field": lambda x: np.array([(1, value) for value in x.flat], "u1,f4")["f1"],
    "empty": lambda x: x[:0],
    "rank 0": lambda x: x[1, 1, ...],
    "narrower": lambda x: (x * 9).astype(np.int8),
    "half": lambda x: x.astype(np.float16),
    "masked nowhere": np.ma.array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_right_answer(erf, layout):
    x = LAYOUTS[layout](np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
    y = erf(x)
    assert (y.dtype, y.shape) == (np.float32, x.shape)
    np.testing.assert_allclose(y, np.vectorize(math.erf, "d")(x), rtol=1e-6)


@pytest.mark.parametrize(
    "value, words",
    [
        (np.ones(2), "float64"),
        (np.float64(1), "float64"),
        ("text", "input 'x': float32 is wanted, not str"),
        (None, "input 'x': .*NoneType"),
        ([1, [2]], "input 'x'"),
        (1j, "not complex"),
        (np.array(["2020"], "M8"), "datetime64"),
        (np.ma.array(np.float32([1]), mask=True), "mask"),
        (Spec("", "float32", ()), "no values"),
    ],
)
def test_a_wrong_input_is_named(erf, value, words):
    with pytest.raises(tenon.Error, match=words):
        erf(value)
    assert erf(0) == 0


def test_a_wrong_count_of_inputs_is_refused(erf):
    for inputs in (), (1, 2), range(20):
        with pytest.raises(tenon.Error, match="input"):
            erf(*inputs)


def test_failures_have_a_code():
    with pytest.raises(tenon.Error, match="nonesuch") as caught:
        tenon.host("libm.so.6", "float nonesuch(float x)")
    assert caught.value.code == "not found"
    with pytest.raises(tenon.Error, match="threads"):
        tenon.host("libm.so.6", "float erff(float x)", threads=0)


@pytest.mark.parametrize("dtype", "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split())
def test_integers_are_exact_or_refused(dtype):
    limits = np.iinfo(dtype)
    copy = copier(f"{dtype}_t")
    size = limits.bits // 8
    assert copy([limits.min, limits.max], size=size).tolist() == [limits.min, limits.max]
    for value in limits.min, limits.max, np.dtype(dtype).type(7):
        result = copy(value, size=size)
        assert (result.dtype, int(result)) == (dtype, int(value))
    for value in limits.max + 1, limits.min - 1, 0.5, math.nan, [0, limits.max + 1]:
        with pytest.raises(tenon.Error, match="cannot hold"):
            copy(value, size=size)


def test_bools_and_complex_numbers():
    assert copier("bool")(True, size=1) is np.True_
    assert copier("bool")([True, False], size=1).tolist() == [True, False]
    assert copier("double complex")(1 + 2j, size=16) == 1 + 2j
    assert copier("float complex")(np.complex64([3j]), size=8).tolist() == [3j]


def test_arrays_go_in_and_out_without_copies():
    address_of = tenon.host(HOSTS, "uint64_t address_of(const float x[n])")
    x = np.zeros(1000, np.float32)
    assert address_of(x) == address_of(OnlyDLPack(x)) == address_of(memoryview(x)) == x.ctypes.data
    assert address_of(read_only(x)) == x.ctypes.data
    address, y = tenon.host(HOSTS, "uint64_t address_written(float y[1000])")()
    assert address == y.ctypes.data


def test_inputs_are_never_written_and_outputs_are_the_callers():
    double = tenon.host(HOSTS, "void double_in_place(inout double x[n], int n)")
    x = np.arange(3.0)
    first, second = double(x), double(x)
    first += 1
    del double
    gc.collect()
    assert (x.tolist(), first.tolist(), second.tolist()) == ([0, 1, 2], [1, 3, 5], [0, 2, 4])


def test_strings_and_lists_of_them():
    length = tenon.host("libc.so.6", "size_t strlen(const char *s)")
    assert length("é") == 2
    for texts in ["a", "bc"], np.array(["a", "bc"]), np.array([b"a", b"bc"]), np.array([b"a", "bc"], object):
        assert length(texts).tolist() == [1, 2]
    with pytest.raises(tenon.Error, match="input 's': a string is wanted, not int"):
        length(["a", 1])
    join = tenon.host("libglib-2.0.so.0", "owned(g_free) char *g_strjoinv(const char *between, const char *words[n])")
    assert join("-", ["a", "b"]) == b"a-b"
    assert join("-", [["a", "b"], ["c", "d"]]).tolist() == [b"a-b", b"c-d"]
    copy = tenon.host("libc.so.6", "void memcpy(char to[n], const char from[n], size_t n)")
    assert copy([b"a\0\0"]).tolist() == [b"a\0\0"]


def test_attrs_are_keywords():
    scale = tenon.host(HOSTS, "double scale(double x, double by = @by(2))")
    assert (scale(3), scale(3, by=0.5), scale(3, by=np.int8(4))) == (6, 1.5, 12)
    with pytest.raises(tenon.Error, match="attr 'by'"):
        scale(3, by=None)


def test_calls_overlap():
    meet = tenon.host(HOSTS, "int meet(void)")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: meet(), range(2))) == [1, 1]


def test_a_batch_on_threads_gives_the_same_bits(erf):
    x = np.random.default_rng(0).random(100_000, np.float32)
    np.testing.assert_array_equal(tenon.host(erf.library, erf.prototype, threads=3)(x), erf(x))


def test_check_hosts_finds_a_wrong_prototype():
    wrong = tenon.host(HOSTS, "void double_in_place(const double x[n], int n)", check_hosts=True)
    x = np.ones(2)
    with pytest.raises(tenon.Error, match="changed 'x'"):
        wrong(x)
    assert x.tolist() == [1, 1]


def test_a_callback_is_a_callable_a_host_or_a_model():
    root = tenon.host("libm.so.6", "double sqrt(double x)", threads=2)
    for function in math.sqrt, root, lambda x: root(x):
        assert tenon.host(HOSTS, APPLY, callbacks={"f": function})([4, 9]).tolist() == [2, 3]
    solve = tenon.host(
        "libcminpack.so.1",
        "status(== 1) int hybrd1(status int (*f)(unused void *p, int n, const double x[n], double y[n], unused int i),"
        " void *p = NULL, int n, inout double x[n], scratch double y[n], double tolerance = 1e-12,"
        " scratch double work[room], int room = n * (3 * n + 13) / 2)",
        callbacks={"f": tenon.load(ROOT / "examples/residual.pbtxt", threads=2)},
    )
    np.testing.assert_allclose(solve([1, 1]), [2, 3])


@pytest.mark.parametrize("name", ["apply", "apply_on_a_thread"])
def test_an_exception_in_a_callback_comes_back_as_itself(name):
    planted = KeyError("planted")

    def function(x):
        if x < 0:
            raise planted
        return x

    apply = tenon.host(HOSTS, APPLY.replace("apply", name), callbacks={"f": function})
    with pytest.raises(KeyError) as caught:
        apply([1, -1])
    assert caught.value is planted
    assert caught.traceback[-1].name == "function"
    assert apply(2) == 2


def test_an_object_keeps_its_callback_and_is_released_with_its_last_reference():
    living = tenon.host(HOSTS, "int boxes_living(void)")
    use = tenon.host(HOSTS, "double box_apply(resource void *box, double x)")
    box = tenon.host(HOSTS, "owned(box_free) void *box_new(double (*f)(double x))", callbacks={"f": lambda x: x + 1})()
    gc.collect()
    assert (use(box, 1), living()) == (2, 1)
    del box
    assert living() == 0
    with pytest.raises(tenon.Error, match="input 'box': a tenon.Object is wanted"):
        use(0, 1)
