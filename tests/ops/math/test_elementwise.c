#include "tests/ops/math/shared.h"

TENON_SUITE(elementwise);

/* The element of `tensor` that is broadcast to position `index` of `shape`. */
static double element_at(const tn_tensor *tensor, tn_shape shape, size_t index) {
  tn_shape own = tn_tensor_shape(tensor);
  size_t offset = 0, stride = 1;
  for (int back = 1; back <= own.rank; back++) {
    size_t dim = (size_t)shape.dims[shape.rank - back], own_dim = (size_t)own.dims[own.rank - back];
    offset += index % dim % own_dim * stride;
    index /= dim;
    stride *= own_dim;
  }
  return tn_tensor_number(tensor, offset);
}

static void check_against_loops(tn_tensor *condition, tn_tensor *x, tn_tensor *y) {
  tn_tensor *difference = tn_subtract(s, x, y), *less = tn_less(s, x, y), *chosen = tn_select(s, condition, x, y);
  cr_assert(difference && less && chosen, "%s", tn_error_message(s));
  tn_shape shape = tn_tensor_shape(difference);
  for (int back = 1; back <= shape.rank; back++) {
    tn_shape a = tn_tensor_shape(x), b = tn_tensor_shape(y);
    int64_t first = back <= a.rank ? a.dims[a.rank - back] : 1, second = back <= b.rank ? b.dims[b.rank - back] : 1;
    cr_assert_eq(shape.dims[shape.rank - back], first == 1 ? second : first);
  }
  for (size_t i = 0; i < tn_tensor_count(difference); i++) {
    double a = element_at(x, shape, i), b = element_at(y, shape, i);
    if (tn_tensor_number(difference, i) != a - b || tn_tensor_number(less, i) != (a < b))
      cr_assert_fail("element %zu", i);
  }
  shape = tn_tensor_shape(chosen);
  for (size_t i = 0; i < tn_tensor_count(chosen); i++)
    if (tn_tensor_number(chosen, i) != element_at(element_at(condition, shape, i) ? x : y, shape, i))
      cr_assert_fail("element %zu of the selection", i);
}

static tn_tensor *small_integers(tn_dtype dtype, tn_shape shape) {
  return tn_cast(s, random_tensor(TN_INT32, shape, -60, 60), dtype);
}

static tn_tensor *random_bools(tn_shape shape) { return tn_cast(s, random_tensor(TN_INT32, shape, 0, 2), TN_BOOL); }

static void check_broadcasts(void) {
  static const tn_dtype types[] = {TN_FLOAT32,  TN_FLOAT32, TN_FLOAT32, TN_FLOAT64, TN_FLOAT16,
                                   TN_BFLOAT16, TN_INT8,    TN_INT16,   TN_INT32,   TN_INT64};
  for (int round = 0; round < 250; round++) {
    int64_t dims[4][5];
    tn_shape shape = random_shape(dims[0], 12000);
    tn_dtype dtype = types[random_below(COUNT_OF(types))];
    check_against_loops(random_bools(random_part(shape, dims[1])), small_integers(dtype, random_part(shape, dims[2])),
                        small_integers(dtype, random_part(shape, dims[3])));
    tn_scope_reset(s);
  }
  /* Enough for threads to share. */
  check_against_loops(random_bools(TN_SHAPE(3, 1, 1)), small_integers(TN_FLOAT32, TN_SHAPE(3, 17001, 3)),
                      small_integers(TN_FLOAT32, TN_SHAPE(3, 1, 3)));
}

Test(elementwise, broadcasts_agree_with_plain_loops) { on_each_context(check_broadcasts); }

Test(elementwise, empty_tensors_broadcast) {
  assert_shape(tn_add(s, zeros(0, 3), zeros(3)), "[0, 3]");
  assert_shape(tn_add(s, zeros(2, 1), zeros(0)), "[2, 0]");
  assert_shape(tn_exp(s, zeros(4, 0)), "[4, 0]");
  assert_shape(tn_divide(s, tn_cast(s, zeros(0), TN_INT32), ints(0)), "[0]");
  assert_error(!tn_add(s, zeros(0), zeros(2)), "[0]", "[2]", "broadcast");
}

Test(elementwise, bad_shapes_and_types_are_named) {
  assert_error(!tn_add(s, zeros(2, 3), zeros(3, 2)), "AddV2", "[2, 3]", "[3, 2]", "broadcast");
  assert_error(!tn_select(s, bools(1), zeros(2), zeros(3)), "[2]", "[3]");
  assert_error(!tn_add(s, floats(1), ints(1)), "float32", "int32");
  assert_error(!tn_exp(s, ints(1)), "Exp", "int32");
  assert_error(!apply("AddN", zeros(2), zeros(2), zeros(1)), "input 2", "[1]", "[2]");
  assert_error(!apply("BiasAdd", zeros(2, 3), zeros(1)), "bias", "[1]", "[2, 3]");
  assert_error(!apply("BiasAdd", zeros(3), zeros(3)), "at least 2");
  assert_error(!apply("BiasAdd", zeros(2, 3), zeros(1, 3)), "vector");
  assert_error(!apply("Select", bools(1, 0), zeros(2, 3), zeros(2, 1)), "must be the same");
  assert_error(!apply("Select", bools(1, 0, 1), zeros(2, 3), zeros(2, 3)), "condition", "[3]");
  assert_error(!apply("ClipByValue", zeros(2), zeros(2), zeros(1)), "clip_value_max", "[1]");
  assert_error(!apply("Real", tn_cast(s, floats(1), TN_COMPLEX128)), "Tout", "float64");
}

Test(elementwise, partial_shapes_are_inferred) {
  tn_tensor *unranked = tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL);
  assert_shape(infer("Mul", TN_LIST(spec(-1, 1, -1, -1), spec(5, 1, 3)), TN_NO_ATTRS), "[?, 5, ?, 3]");
  assert_shape(infer("Mul", TN_LIST(floats(1), spec(-1)), TN_NO_ATTRS), "[?]");
  assert_shape(infer("Less", TN_LIST(unranked, spec(3)), TN_NO_ATTRS), "[...]");
  assert_shape(infer("Tanh", TN_LIST(spec(-1, 2)), TN_NO_ATTRS), "[?, 2]");
  assert_shape(infer("BiasAdd", TN_LIST(spec(-1, -1), spec(4)), TN_NO_ATTRS), "[?, 4]");
  assert_shape(infer("BiasAdd", TN_LIST(spec(2, 4), unranked), TN_NO_ATTRS), "[2, 4]");
  assert_shape(infer("AddN", TN_LIST(spec(-1, 2), unranked, spec(3, -1)), TN_NO_ATTRS), "[3, 2]");
  assert_shape(infer("Select", TN_LIST(bools(1, 0), spec(-1, -1), spec(-1, 3)), TN_NO_ATTRS), "[2, 3]");
  assert_shape(infer("Equal", TN_LIST(spec(-1), spec(3)), TN_ATTRS(tn_attr_bool("incompatible_shape_error", false))),
               "[...]");
  assert_error(!infer("Sub", TN_LIST(spec(-1, 2), spec(3)), TN_NO_ATTRS), "[?, 2]", "[3]");
}

Test(elementwise, integer_division_rounds_as_each_op_says) {
  static const tn_dtype types[] = {TN_INT8, TN_INT16, TN_INT32, TN_INT64};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    tn_tensor *x = vector_of(types[i], 7, -7, 7, -7, -6), *y = vector_of(types[i], 2, 2, -2, -2, 3);
    assert_same(apply("FloorDiv", x, y), vector_of(types[i], 3, -4, -4, 3, -2));
    assert_same(apply("FloorMod", x, y), vector_of(types[i], 1, 1, -1, -1, 0));
    assert_same(tn_divide(s, x, y), vector_of(types[i], 3, -3, -3, 3, -2));
  }
  assert_same(apply("Mod", ints(7, -7), ints(-2, 2)), ints(1, -1));
  assert_same(apply("FloorMod", floats(7, -7, 1), floats(-2, 2, 0)), floats(-1, 1, NAN));
  assert_same(apply("TruncateDiv", floats(7, -7), floats(2)), floats(3, -3));
  assert_same(apply("FloorDiv", vector_of(TN_BFLOAT16, 1.140625), vector_of(TN_BFLOAT16, 0.126953125)),
              vector_of(TN_BFLOAT16, 9));
  assert_same(apply("TruncateDiv", vector_of(TN_FLOAT16, -1.412), vector_of(TN_FLOAT16, 0.2825)),
              vector_of(TN_FLOAT16, -5));
  tn_tensor *greatest = tn_tensor_copy(s, TN_UINT64, TN_SHAPE(1), &(uint64_t){UINT64_MAX});
  assert_same(apply("FloorDiv", vector_of(TN_UINT64, 5), greatest), vector_of(TN_UINT64, 0));
}

static void check_faults(void) {
  static const char *const divisions[] = {"Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv"};
  for (size_t i = 0; i < COUNT_OF(divisions); i++)
    assert_error(!apply(divisions[i], ints(1, 2), ints(1, 0)), divisions[i], "division by zero");
  assert_error(!apply("Div", random_tensor(TN_UINT8, TN_SHAPE(50000, 2), 0, 9), vector_of(TN_UINT8, 1, 0)), "by zero");
  assert_error(!apply("Pow", ints(2), ints(-1)), "negative");
}

Test(elementwise, an_integer_with_no_result_is_an_error) { on_each_context(check_faults); }

Test(elementwise, integers_wrap) {
  assert_same(tn_add(s, ints(INT32_MAX), ints(1)), ints(INT32_MIN));
  assert_same(tn_multiply(s, vector_of(TN_UINT16, 65535), vector_of(TN_UINT16, 65535)), vector_of(TN_UINT16, 1));
  assert_same(tn_subtract(s, vector_of(TN_INT8, -128), vector_of(TN_INT8, 1)), vector_of(TN_INT8, 127));
  assert_same(tn_abs(s, ints(INT32_MIN, -3)), ints(INT32_MIN, 3));
  assert_same(tn_negate(s, ints(INT32_MIN, -3)), ints(INT32_MIN, 3));
  assert_same(apply("Pow", ints(2, -3, 0), ints(31, 3, 0)), ints(INT32_MIN, -27, 1));
  assert_same(apply("FloorDiv", ints(INT32_MIN), ints(-1)), ints(INT32_MIN));
  assert_same(apply("FloorMod", ints(INT32_MIN), ints(-1)), ints(0));
  assert_same(tn_divide(s, vector_of(TN_INT64, -0x1p63), vector_of(TN_INT64, -1)), vector_of(TN_INT64, -0x1p63));
}

Test(elementwise, bits_and_truth_values) {
  assert_same(apply("LeftShift", vector_of(TN_UINT8, 1), vector_of(TN_UINT8, 3, 200)), vector_of(TN_UINT8, 8, 128));
  assert_same(apply("RightShift", ints(-8, 8, 8), ints(40, 2, -1)), ints(-1, 2, 8));
  assert_same(apply("BitwiseAnd", ints(12), ints(10)), ints(8));
  assert_same(apply("BitwiseOr", ints(12), ints(10)), ints(14));
  assert_same(apply("BitwiseXor", ints(12), ints(10)), ints(6));
  assert_same(apply("Invert", vector_of(TN_UINT8, 1)), vector_of(TN_UINT8, 254));
  assert_same(apply("LogicalAnd", bools(0, 0, 1, 1), bools(0, 1, 0, 1)), bools(0, 0, 0, 1));
  assert_same(apply("LogicalOr", bools(0, 0, 1, 1), bools(0, 1, 0, 1)), bools(0, 1, 1, 1));
  assert_same(apply("LogicalNot", bools(0, 1)), bools(1, 0));
}

static void check_special_values(void) {
  for (tn_dtype dtype = TN_FLOAT32; dtype <= TN_FLOAT64; dtype++) {
    tn_tensor *x = vector_of(dtype, NAN, 1, INFINITY, 2, 0), *y = vector_of(dtype, 1, NAN, 0, 2, -1);
    assert_same(tn_maximum(s, x, y), vector_of(dtype, NAN, NAN, INFINITY, 2, 0));
    assert_same(tn_minimum(s, x, y), vector_of(dtype, NAN, NAN, 0, 2, -1));
    assert_same(apply("DivNoNan", x, y), vector_of(dtype, NAN, NAN, 0, 1, 0));
    assert_same(apply("MulNoNan", x, y), vector_of(dtype, NAN, NAN, 0, 4, 0));
    assert_same(apply("SquaredDifference", x, y), vector_of(dtype, NAN, NAN, INFINITY, 0, 1));
    assert_close(apply("Xlogy", x, y), vector_of(dtype, NAN, NAN, -INFINITY, 2 * M_LN2, 0), 1e-7);
    assert_same(tn_equal(s, x, y), bools(0, 0, 0, 1, 0));
    assert_same(tn_greater(s, x, y), bools(0, 0, 1, 0, 1));
    assert_same(apply("NotEqual", x, y), bools(1, 1, 1, 0, 1));
    assert_same(apply("GreaterEqual", x, y), bools(0, 0, 1, 1, 1));
    assert_same(apply("LessEqual", x, y), bools(0, 0, 0, 1, 0));
    assert_same(apply("ClipByValue", x, y, tn_tensor_scalar(s, dtype, NAN)), x);
    assert_same(apply("IsNan", x), bools(1, 0, 0, 0, 0));
    assert_same(apply("IsInf", x), bools(0, 0, 1, 0, 0));
    assert_same(apply("IsFinite", x), bools(0, 1, 0, 1, 1));
    assert_same(apply("ClipByValue", x, tn_tensor_scalar(s, dtype, 0.5), tn_tensor_scalar(s, dtype, 1.5)),
                vector_of(dtype, NAN, 1, 1.5, 1.5, 0.5));
    assert_same(tn_op_apply(s, "LeakyRelu", TN_LIST(y), TN_ATTRS(tn_attr_float("alpha", 2))),
                vector_of(dtype, 1, NAN, 0, 2, -2));
    assert_close(apply("LeakyRelu", y), vector_of(dtype, 1, NAN, 0, 2, -0.2), 1e-7);
  }
}

Test(elementwise, nan_and_infinity_go_where_they_should) { on_each_context(check_special_values); }

Test(elementwise, ops_with_shape_rules_of_their_own) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(1, 2, 2), 1, 2, 3, 4);
  assert_same(apply("BiasAdd", x, floats(10, 20)), tensor_of(TN_FLOAT32, TN_SHAPE(1, 2, 2), 11, 22, 13, 24));
  assert_same(tn_op_apply(s, "BiasAdd", TN_LIST(x, floats(10, 20)), TN_ATTRS(tn_attr_string("data_format", "NCHW"))),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 2, 2), 11, 12, 23, 24));
  assert_same(apply("Select", bools(0, 1), tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 2, 3, 4), zeros(2, 2)),
              tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 0, 0, 3, 4));
  assert_same(apply("AddN", ints(1, 2)), ints(1, 2));
  assert_same(apply("AddN", ints(1, 2), ints(10, 20), ints(100, 200)), ints(111, 222));
  tn_attrs lenient = TN_ATTRS(tn_attr_bool("incompatible_shape_error", false));
  assert_same(tn_op_apply(s, "Equal", TN_LIST(zeros(2), zeros(3)), lenient), tn_tensor_scalar(s, TN_BOOL, 0));
  assert_same(tn_op_apply(s, "NotEqual", TN_LIST(zeros(2), zeros(3)), lenient), tn_tensor_scalar(s, TN_BOOL, 1));
}

Test(elementwise, complex_numbers) {
  tn_tensor *z = apply("Complex", floats(3, 0, 1e30), floats(4, -2, 1e30));
  assert_close(apply("ComplexAbs", z), floats(5, 2, M_SQRT2 * 1e30), 1e-7);
  tn_tensor *odd = apply("Complex", floats(NAN, -INFINITY, NAN), floats(INFINITY, NAN, 1));
  assert_same(apply("ComplexAbs", odd), floats(INFINITY, INFINITY, NAN));
  assert_close(apply("Angle", z), floats(atan2(4, 3), -M_PI_2, M_PI_4), 1e-7);
  assert_same(apply("Imag", apply("Conj", z)), floats(-4, 2, -1e30));
  assert_same(apply("Real", tn_multiply(s, z, apply("Complex", floats(0), floats(1)))), floats(-4, 2, -1e30));
  assert_close(apply("Real", tn_divide(s, z, z)), floats(1, 1, 1), 1e-7);
  tn_tensor *tiny = tn_tensor_copy(s, TN_COMPLEX128, TN_SCALAR, (const double[]){1e-20, 2e-20});
  const double *back = tn_tensor_data(apply("Log1p", apply("Expm1", tiny)));
  assert_made(back);
  cr_assert(fabs(back[0] - 1e-20) < 1e-34 && fabs(back[1] - 2e-20) < 1e-34);
}

static tn_tensor *strings(tn_shape shape, const tn_string *items) { return tn_tensor_copy(s, TN_STRING, shape, items); }

Test(elementwise, strings_are_compared_joined_and_selected) {
  tn_tensor *x = strings(TN_SHAPE(2, 1), (const tn_string[]){{3, "a\0b"}, {0, ""}});
  tn_tensor *y = strings(TN_SHAPE(2), (const tn_string[]){{3, "a\0c"}, {0, ""}});
  assert_same(tn_equal(s, x, y), tensor_of(TN_BOOL, TN_SHAPE(2, 2), 0, 0, 0, 1));
  assert_same(apply("Add", x, y),
              strings(TN_SHAPE(2, 2), (const tn_string[]){{6, "a\0ba\0c"}, {3, "a\0b"}, {3, "a\0c"}, {0, ""}}));
  tn_tensor *chosen = tn_retain(tn_select(s, bools(0, 1), x, y));
  tn_scope_reset(s);
  assert_same(chosen, strings(TN_SHAPE(2, 2), (const tn_string[]){{3, "a\0c"}, {3, "a\0b"}, {3, "a\0c"}, {0, ""}}));
  tn_release(chosen);
}

Test(elementwise, variables_can_be_selected) {
  tn_tensor *first = tn_variable_new(s, floats(1), NULL), *second = tn_variable_new(s, floats(2), NULL);
  assert_same(tn_variable_read(s, tn_select(s, tn_tensor_scalar(s, TN_BOOL, 0), first, second)), floats(2));
}

/* Guards the tables: a type that an op declares must lead to a loop. */
Test(elementwise, every_declared_type_runs) {
  size_t runs = 0;
  const tn_op_def *add = tn_op_find(context, "AddV2"), *def;
  for (size_t i = 0; (def = tn_op_at(context, i)); i++) {
    if (def->kernel != add->kernel) continue;
    size_t arity = 1;
    for (const char *c = def->inputs; *c; c++) arity += *c == ',';
    for (tn_dtype dtype = TN_FLOAT32; dtype <= TN_UINT64; dtype++) {
      tn_tensor *x = tn_cast(s, tensor_of(TN_INT32, TN_SHAPE(2, 1), 1, 2), dtype), *inputs[] = {x, x, x};
      tn_tensor *result = x ? tn_op_apply(s, def->name, (tn_list){arity, inputs}, TN_NO_ATTRS) : NULL;
      if (result) assert_shape(result, "[2, 1]");
      runs += result != NULL;
    }
  }
  cr_assert_gt(runs, 600);
}

Test(elementwise, casts_between_all_plain_types_keep_small_numbers) {
  static const tn_dtype types[] = {TN_FLOAT16,    TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64, TN_COMPLEX64,
                                   TN_COMPLEX128, TN_INT8,     TN_INT16,   TN_INT32,   TN_INT64,
                                   TN_UINT8,      TN_UINT16,   TN_UINT32,  TN_UINT64};
  tn_tensor *numbers = random_tensor(TN_INT32, TN_SHAPE(1100), 0, 120);
  for (size_t from = 0; from < COUNT_OF(types); from++) {
    tn_tensor *source = tn_cast(s, numbers, types[from]);
    for (size_t to = 0; to < COUNT_OF(types); to++)
      assert_same(tn_cast(s, tn_cast(s, source, types[to]), TN_INT32), numbers);
    assert_same(tn_cast(s, source, TN_BOOL), tn_greater(s, numbers, ints(0)));
    assert_same(tn_cast(s, tn_cast(s, bools(0, 1), types[from]), TN_INT32), ints(0, 1));
  }
}

static void check_cast_edges(void) {
  assert_same(tn_cast(s, floats(NAN, INFINITY, -3e9, -1.9, 1.9), TN_INT32),
              ints(INT32_MIN, INT32_MIN, INT32_MIN, -1, 1));
  assert_same(tn_cast(s, floats(NAN, 300, -1.5), TN_UINT8), vector_of(TN_UINT8, 0, 44, 255));
  assert_same(tn_cast(s, floats(3e9), TN_UINT32), vector_of(TN_UINT32, 3e9));
  assert_same(tn_cast(s, floats(0x1.8p63, 1e30), TN_UINT64), vector_of(TN_UINT64, 0x1.8p63, 0));
  assert_same(tn_cast(s, floats(NAN, 0.1, -0.), TN_BOOL), bools(1, 1, 0));
  assert_same(tn_cast(s, floats(65519, 65520, 2049, 2051, 0x1p-24, 0x1p-25, NAN, -INFINITY, 1), TN_FLOAT16),
              vector_of(TN_FLOAT16, 65504, INFINITY, 2048, 2052, 0x1p-24, 0, NAN, -INFINITY, 1));
  assert_same(tn_op_apply(s, "Cast", TN_LIST(floats(1.0077, NAN)),
                          TN_ATTRS(tn_attr_type("DstT", TN_BFLOAT16), tn_attr_bool("Truncate", true))),
              vector_of(TN_BFLOAT16, 1, NAN));
  assert_error(!tn_cast(s, tn_tensor_string(s, "1"), TN_INT32), "string", "int32");
}

Test(elementwise, casts_are_defined_for_every_value) { on_each_context(check_cast_edges); }

static tn_status broadcast_and_join(void) {
  tn_tensor *sum = tn_add(s, tn_cast(s, zeros(40, 1), TN_FLOAT16), tn_cast(s, zeros(30), TN_FLOAT16));
  tn_tensor *joined = sum ? apply("Add", tn_tensor_string(s, "ten"), tn_tensor_string(s, "on")) : NULL;
  if (!joined) return tn_error_code(s);
  assert_shape(sum, "[40, 30]");
  cr_assert_str_eq(((const tn_string *)tn_tensor_data(joined))->bytes, "tenon");
  return TN_OK;
}

Test(elementwise, survives_failed_allocations) { cr_assert_gt(fail_each_allocation(broadcast_and_join), 0); }
