/* The elementwise ops: their shapes, and their table. An op's user data is its operation. */
#include "ops/array/list.h"
#include "ops/math/shared.h"

static inline tn_operation operation_of(const tn_call *call) { return *(const tn_operation *)call->use->op->def.user; }

tn_dtype tn_operation_result(tn_operation operation, tn_dtype dtype) {
  switch (operation) {
  case TN_EQUAL:
  case TN_NOT_EQUAL:
  case TN_LESS:
  case TN_LESS_EQUAL:
  case TN_GREATER:
  case TN_GREATER_EQUAL:
  case TN_IS_FINITE:
  case TN_IS_INF:
  case TN_IS_NAN: return TN_BOOL;
  case TN_ANGLE:
  case TN_COMPLEX_ABS:
  case TN_REAL_PART:
  case TN_IMAGINARY_PART: return dtype == TN_COMPLEX64 ? TN_FLOAT32 : TN_FLOAT64;
  case TN_COMPLEX: return dtype == TN_FLOAT32 ? TN_COMPLEX64 : TN_COMPLEX128;
  default: return dtype;
  }
}

/* Roughly, in additions. Only decides when to use more threads. */
static size_t extra_cost(tn_operation operation) {
  switch (operation) {
  case TN_ABS:
  case TN_ADD:
  case TN_LEAKY_RELU:
  case TN_MAXIMUM:
  case TN_MINIMUM:
  case TN_MULTIPLY:
  case TN_NEGATE:
  case TN_RELU:
  case TN_RELU6:
  case TN_SQUARE:
  case TN_SUBTRACT: return 0;
  default: return 2;
  }
}

size_t tn_program_apply(tn_program *program, tn_operation operation, const size_t *operands, double constant) {
  size_t arity = tn_operation_arity(operation), widened[3];
  tn_dtype dtype = program->values[operands[arity - 1]].dtype, wide = dtype;
  if ((operation == TN_FLOOR_DIVIDE || operation == TN_TRUNCATE_DIVIDE) &&
      (dtype == TN_FLOAT16 || dtype == TN_BFLOAT16)) {
    /* The quotient is rounded to the narrow type first, which can carry it to the next whole number. */
    size_t quotient = tn_program_apply(program, TN_DIVIDE, operands, 0);
    return tn_program_apply(program, operation == TN_FLOOR_DIVIDE ? TN_FLOOR : TN_TRUNCATE, &quotient, 0);
  }
  while (!*tn_loop_entry(program->context, operation, wide, SIZE_MAX)) wide = tn_wider_dtype(wide);
  tn_loop loop = *tn_loop_entry(program->context, operation, wide, SIZE_MAX);
  for (size_t i = 0; i < arity; i++)
    widened[i] = wide == dtype ? operands[i] : tn_program_cast(program, operands[i], wide);
  size_t result = tn_program_append(program, loop, tn_operation_result(operation, wide), arity, widened, constant);
  program->cost += extra_cost(operation);
  return tn_program_cast(program, result, tn_operation_result(operation, dtype));
}

static __attribute__((cold)) tn_status fail_element(tn_call *call) {
  if (operation_of(call) == TN_POWER)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "y has a negative element, but an integer has no negative power");
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "integer division by zero: y has an element that is 0");
}

static tn_status run_program(tn_call *call) {
  return tn_program_run_call(call, call->outputs[0]->data) ? TN_OK : fail_element(call);
}

/* The direct kernels call one loop, whose entry in the tables is their params. */
static tn_status run_direct_unary(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  (*(const tn_loop *)call->params)(x->count, call->outputs[0]->data, x->data, NULL, NULL, 0);
  return TN_OK;
}

static tn_status run_direct_binary(tn_call *call) {
  const tn_tensor *x = call->inputs[0], *y = call->inputs[1], *z = call->outputs[0];
  unsigned repeats = (x->count != z->count) | (y->count != z->count) << 1;
  return (*(const tn_loop *)call->params)(z->count, z->data, x->data, y->data, NULL, repeats) ? TN_OK
                                                                                              : fail_element(call);
}

/* Chooses a direct kernel if the type has a loop of its own and the work is for one thread. A count of 0 may be that
 * of an unknown shape. */
static inline bool choose_direct(tn_call *call, size_t count, tn_kernel kernel) {
  const tn_context *context = call->scope->context;
  const tn_loop *entry = tn_loop_entry(context, operation_of(call), call->inputs[0]->dtype, count);
  if (!*entry || !count || (count > TN_MATH_GRAIN / 2 && context->pool)) return false;
  call->params = (void *)entry;
  call->kernel = kernel;
  return true;
}

/* Makes the program of the op's operation, if the shapes are known. */
static tn_status plan_operation(tn_call *call, const tn_shape *shapes, tn_shape shape, double constant) {
  tn_operation operation = operation_of(call);
  size_t arity = tn_operation_arity(operation);
  for (size_t i = 0; i < arity; i++)
    if (!tn_shape_is_known(shapes[i])) return TN_OK;
  tn_program *program = tn_program_start(call, arity);
  if (!program) return tn_call_status(call);
  tn_program_apply(program, operation, (const size_t[]){0, 1, 2}, constant);
  return tn_program_finish(call, program, shapes, shape);
}

tn_status tn_set_broadcast_shape(tn_call *call, const tn_shape *shapes, size_t count, int64_t dims[TN_MAX_RANK],
                                 tn_shape *shape) {
  if (tn_broadcast_shapes(shapes, count, dims, shape)) return tn_call_set_shape(call, 0, *shape);
  /* Some two of them disagree. */
  size_t first = 0, second = 1;
  while (tn_broadcast_shapes((const tn_shape[]){shapes[first], shapes[second]}, 2, dims, shape)) {
    first++;
    if (first < second) continue;
    first = 0;
    second++;
  }
  return tn_call_fail(call, TN_INVALID_ARGUMENT,
                      "shapes %s and %s do not broadcast: counted from the last, dimensions must be equal or 1",
                      TN_SHAPE_TEXT(shapes[first]), TN_SHAPE_TEXT(shapes[second]));
}

static tn_status check_broadcast_with(tn_call *call, double constant) {
  tn_shape shapes[3] = {0}, shape;
  int64_t dims[TN_MAX_RANK];
  for (size_t i = 0; i < call->input_count; i++) shapes[i] = call->inputs[i]->shape;
  TN_TRY(tn_set_broadcast_shape(call, shapes, call->input_count, dims, &shape));
  return plan_operation(call, shapes, shape, constant);
}

static tn_status check_broadcast(tn_call *call) { return check_broadcast_with(call, 0); }

static tn_status check_unary(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  return choose_direct(call, x->count, run_direct_unary) ? tn_call_set_shape(call, 0, x->shape) : check_broadcast(call);
}

/* The input that has the output's shape, where the other has it too or is a single element; else NULL. */
static inline const tn_tensor *dominant_input(const tn_call *call) {
  const tn_tensor *x = call->inputs[0], *y = call->inputs[1];
  if (y->count == 1 && y->shape.rank <= x->shape.rank) return x;
  if (x->count == 1 && x->shape.rank <= y->shape.rank) return y;
  if (x->count != y->count || !x->count) return NULL;
  if (x->shape.rank < y->shape.rank) {
    y = x;
    x = call->inputs[1];
  }
  tn_shape last_axes = {y->shape.rank, x->shape.dims + (x->shape.rank - y->shape.rank)};
  return tn_shape_equal(last_axes, y->shape) ? x : NULL;
}

static tn_status check_binary(tn_call *call) {
  const tn_tensor *like = dominant_input(call);
  if (TN_LIKELY(like && choose_direct(call, like->count, run_direct_binary)))
    return tn_call_set_shape(call, 0, like->shape);
  return check_broadcast(call);
}

static tn_status check_with_alpha(tn_call *call) {
  return check_broadcast_with(call, (float)tn_call_float(call, "alpha"));
}

/* Gradients do not broadcast. */
static tn_status check_gradient(tn_call *call) {
  TN_TRY(tn_require_shape(call, 1, call->inputs[0]->shape));
  return operation_of(call) == TN_LEAKY_RELU_GRAD ? check_with_alpha(call) : check_binary(call);
}

static tn_status check_shift(tn_call *call) {
  return check_broadcast_with(call, 8 * tn_dtype_sizes[call->inputs[0]->dtype]);
}

/* For the ops between complex numbers and their parts, whose attr Tout has only one right value. */
static tn_status check_complex(tn_call *call) {
  tn_dtype dtype = call->inputs[0]->dtype, result = tn_operation_result(operation_of(call), dtype);
  if (tn_call_output_dtype(call, 0) != result)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "Tout is %s, but must be %s for an input of %s",
                        tn_dtype_name(tn_call_output_dtype(call, 0)), tn_dtype_name(result), tn_dtype_name(dtype));
  return call->input_count == 1 ? check_unary(call) : check_binary(call);
}

static tn_status run_join_strings(tn_call *call) {
  size_t count = call->outputs[0]->count, total = 0;
  tn_string_pair *pairs = tn_call_memory(call, count, sizeof *pairs);
  if (!pairs) return tn_call_status(call);
  tn_program_run_call(call, pairs);
  for (size_t i = 0; i < count; i++)
    if (!tn_size_add(total, pairs[i].first.length + pairs[i].second.length, &total))
      return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the joined strings have more bytes than memory can hold");
  char *bytes = tn_call_memory(call, total, 1);
  if (!bytes) return tn_call_status(call);
  tn_string *sums = call->outputs[0]->data;
  for (size_t i = 0; i < count; i++) {
    tn_string first = pairs[i].first, second = pairs[i].second;
    if (first.length) memcpy(bytes, first.bytes, first.length);
    if (second.length) memcpy(bytes + first.length, second.bytes, second.length);
    sums[i] = (tn_string){first.length + second.length, bytes};
    bytes += sums[i].length;
  }
  return TN_OK;
}

static tn_status check_add(tn_call *call) {
  if (call->inputs[0]->dtype != TN_STRING) return check_binary(call);
  TN_TRY(check_broadcast(call));
  tn_program *program = call->params;
  if (program) program->values[2].size = sizeof(tn_string_pair);
  call->kernel = run_join_strings;
  return TN_OK;
}

static tn_status run_unlike_shapes(tn_call *call) {
  *(bool *)call->outputs[0]->data = operation_of(call) == TN_NOT_EQUAL;
  return TN_OK;
}

/* Where shapes that do not broadcast are no error, they give one scalar: the tensors are not equal. */
static tn_status check_equality(tn_call *call) {
  const tn_tensor *like = dominant_input(call);
  if ((like && like->count) || tn_call_bool(call, "incompatible_shape_error")) return check_binary(call);
  tn_shape shapes[] = {call->inputs[0]->shape, call->inputs[1]->shape}, shape;
  int64_t dims[TN_MAX_RANK];
  if (!tn_broadcast_shapes(shapes, 2, dims, &shape)) {
    call->kernel = run_unlike_shapes;
    return tn_call_set_shape(call, 0, TN_SCALAR);
  }
  bool is_certain =
      (tn_shape_is_known(shapes[0]) && tn_shape_is_known(shapes[1])) || !shapes[0].rank || !shapes[1].rank;
  return is_certain ? check_binary(call) : TN_OK;
}

/* Gives a vector the shape under which it broadcasts along one axis of a tensor of rank `rank`. */
static tn_shape along_axis(int64_t length, int axis, int rank, int64_t dims[TN_MAX_RANK]) {
  for (int i = 0; i < rank - axis; i++) dims[i] = i ? 1 : length;
  return (tn_shape){rank - axis, dims};
}

/* Makes a copy of `shape` in `dims` that has `length` at `axis`; false if it has another there. */
static bool require_dim(tn_shape *shape, int axis, int64_t length, int64_t dims[TN_MAX_RANK]) {
  memmove(dims, shape->dims, (size_t)shape->rank * sizeof *dims);
  shape->dims = dims;
  if (dims[axis] == TN_UNKNOWN) dims[axis] = length;
  return length == TN_UNKNOWN || dims[axis] == length;
}

static bool has_channels_first(const tn_op_use *use) {
  const tn_attr *format = tn_attrs_find(use->attrs, "data_format");
  return format && tn_attr_is(format, "NCHW");
}

static tn_status check_bias_add(tn_call *call) {
  tn_shape value = call->inputs[0]->shape, bias = call->inputs[1]->shape, shape = value;
  if (value.rank == 0 || value.rank == 1)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "value has shape %s, but must have at least 2 dimensions",
                        TN_SHAPE_TEXT(value));
  if (bias.rank != 1 && bias.rank != TN_UNKNOWN)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "bias has shape %s, but must be a vector", TN_SHAPE_TEXT(bias));
  if (value.rank == TN_UNKNOWN) return TN_OK;
  int axis = has_channels_first(call->use) ? 1 : value.rank - 1;
  int64_t length = tn_shape_dim(bias, 0), dims[TN_MAX_RANK], bias_dims[TN_MAX_RANK];
  if (!require_dim(&shape, axis, length, dims))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "bias has shape %s, but needs one element for each channel (dimension %d) of the value %s",
                        TN_SHAPE_TEXT(bias), axis, TN_SHAPE_TEXT(value));
  if (axis == value.rank - 1 && dominant_input(call) && call->inputs[0]->count) return check_binary(call);
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return plan_operation(call, (const tn_shape[]){value, along_axis(length, axis, value.rank, bias_dims)}, shape, 0);
}

/* The older Select: the condition is a scalar, has the shape of the values, or has one element for each of their rows.
 */
static tn_status check_select(tn_call *call) {
  tn_shape shapes[] = {call->inputs[0]->shape, call->inputs[1]->shape, call->inputs[2]->shape}, condition = shapes[0];
  if (!tn_shape_compatible(shapes[1], shapes[2]))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "t has shape %s and e has shape %s, but they must be the same",
                        TN_SHAPE_TEXT(shapes[1]), TN_SHAPE_TEXT(shapes[2]));
  int64_t merged[TN_MAX_RANK], dims[TN_MAX_RANK], condition_dims[TN_MAX_RANK];
  tn_shape values = tn_shape_merge(shapes[1], shapes[2], merged), shape = values;
  bool fits = true;
  if (condition.rank == 1 && values.rank != TN_UNKNOWN) {
    fits = values.rank > 0 && require_dim(&shape, 0, condition.dims[0], dims);
    shapes[0] = along_axis(condition.dims[0], 0, values.rank, condition_dims);
  } else if (condition.rank > 1) {
    fits = tn_shape_compatible(condition, values);
    if (fits) shape = tn_shape_merge(condition, values, dims);
  }
  if (!fits)
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "condition has shape %s, but must be a scalar, have the values' shape %s, or be a vector as "
                        "long as their first dimension",
                        TN_SHAPE_TEXT(condition), TN_SHAPE_TEXT(values));
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return plan_operation(call, shapes, shape, 0);
}

static tn_status check_clip(tn_call *call) {
  tn_shape shapes[] = {call->inputs[0]->shape, call->inputs[1]->shape, call->inputs[2]->shape};
  for (int i = 1; i < 3; i++)
    if (shapes[i].rank && !tn_shape_compatible(shapes[i], shapes[0]))
      return tn_call_fail(call, TN_INVALID_ARGUMENT, "%s has shape %s, but must be a scalar or have t's shape %s",
                          call->use->op->inputs[i].name, TN_SHAPE_TEXT(shapes[i]), TN_SHAPE_TEXT(shapes[0]));
  TN_TRY(tn_call_set_shape(call, 0, shapes[0]));
  return plan_operation(call, shapes, shapes[0], 0);
}

static tn_status run_add_n(tn_call *call) {
  void *sum = call->outputs[0]->data;
  for (size_t i = 1; i < call->input_count; i++)
    tn_program_run(call, (const void *[]){i == 1 ? call->inputs[0]->data : sum, call->inputs[i]->data}, sum);
  return TN_OK;
}

static tn_status check_add_n(tn_call *call) {
  if (!call->input_count)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "there are no inputs, but it needs at least 1");
  tn_shape shape = call->inputs[0]->shape;
  if (call->input_count == 1) return tn_call_forward(call, 0, 0, shape);
  if (call->inputs[0]->dtype == TN_VARIANT) return tn_check_on_lists(call);
  int64_t dims[2][TN_MAX_RANK];
  for (size_t i = 1; i < call->input_count; i++) {
    tn_shape next = call->inputs[i]->shape;
    if (!tn_shape_compatible(shape, next))
      return tn_call_fail(call, TN_INVALID_ARGUMENT, "input %zu has shape %s, but must have the shape %s of the others",
                          i, TN_SHAPE_TEXT(next), TN_SHAPE_TEXT(shape));
    shape = tn_shape_merge(shape, next, dims[i % 2]);
  }
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return plan_operation(call, (const tn_shape[]){shape, shape}, shape, 0);
}

tn_operation tn_op_operation(const tn_op *op) {
  bool is_from_here = op->def.kernel == run_program || op->def.kernel == run_add_n;
  return is_from_here && tn_op_has(op, TN_OP_ELEMENTWISE) ? *(const tn_operation *)op->def.user : TN_OPERATION_COUNT;
}

tn_operation tn_elementwise_operation(const tn_op_use *use) {
  if (use->op->def.check == check_bias_add && has_channels_first(use)) return TN_OPERATION_COUNT;
  return tn_op_operation(use->op);
}

#define OTHER_TYPE (TN_OP_BORROWS | TN_OP_ELEMENTWISE)
#define SAME_TYPE (OTHER_TYPE | TN_OP_IN_PLACE)
#define OP(op_name, operation, ins, outs, declared, op_flags, op_check)                                                \
  {                                                                                                                    \
    .name = op_name, .inputs = ins, .outputs = outs, .attrs = declared, .flags = op_flags, .check = op_check,          \
    .kernel = run_program, .user = (void *)&(const tn_operation) {                                                     \
      operation                                                                                                        \
    }                                                                                                                  \
  }
#define TYPES(types) "T: {" types "}"
#define UNARY(name, operation, types) OP(name, operation, "x: T", "y: T", TYPES(types), SAME_TYPE, check_unary)
#define ANALYTIC(name, operation) UNARY(name, operation, "floats, complexes")
#define ACTIVATION(name, operation, types)                                                                             \
  OP(name, operation, "features: T", "activations: T", TYPES(types), SAME_TYPE, check_unary)
#define PREDICATE(name, operation) OP(name, operation, "x: T", "y: bool", TYPES("floats"), OTHER_TYPE, check_unary)
#define PART(name, operation, in, out)                                                                                 \
  OP(name, operation, in ": T", out ": Tout", "T: {complexes} = complex64, Tout: {float32, float64} = float32",        \
     OTHER_TYPE, check_complex)
#define BINARY(name, operation, types) OP(name, operation, "x: T, y: T", "z: T", TYPES(types), SAME_TYPE, check_binary)
#define COMMUTING(name, operation, types)                                                                              \
  OP(name, operation, "x: T, y: T", "z: T", TYPES(types), SAME_TYPE | TN_OP_COMMUTES, check_binary)
#define SHIFT(name, operation) OP(name, operation, "x: T, y: T", "z: T", TYPES("integers"), SAME_TYPE, check_shift)
#define ORDER(name, operation) OP(name, operation, "x: T, y: T", "z: bool", TYPES("reals"), OTHER_TYPE, check_binary)
#define EQUALITY(name, operation)                                                                                      \
  OP(name, operation, "x: T, y: T", "z: bool", "T: {numbers, bool, string}, incompatible_shape_error: bool = true",    \
     OTHER_TYPE | TN_OP_COMMUTES, check_equality)
#define LOGICAL(name, operation)                                                                                       \
  OP(name, operation, "x: bool, y: bool", "z: bool", NULL, SAME_TYPE | TN_OP_COMMUTES, check_binary)
#define GRADIENT(name, operation)                                                                                      \
  OP(name, operation, "y: T, dy: T", "z: T", TYPES("floats, complexes"), SAME_TYPE, check_gradient)
#define BACKPROP(name, operation, at, types)                                                                           \
  OP(name, operation, "gradients: T, " at ": T", "backprops: T", TYPES(types), SAME_TYPE, check_gradient)
#define GATED(name, operation)                                                                                         \
  OP(name, operation, "x: float32", "y: float32", "alpha: float", SAME_TYPE, check_with_alpha)
#define SELECT(name, flags, check)                                                                                     \
  OP(name, TN_SELECT, "condition: bool, t: T, e: T", "output: T", "T: type", flags, check)

static const tn_op_def ops[] = {
    UNARY("Abs", TN_ABS, "floats, signed"),
    UNARY("Ceil", TN_CEIL, "floats"),
    UNARY("Erf", TN_ERF, "floats"),
    UNARY("Erfc", TN_ERFC, "floats"),
    UNARY("Floor", TN_FLOOR, "floats"),
    UNARY("Invert", TN_INVERT, "integers"),
    UNARY("Lgamma", TN_LGAMMA, "floats"),
    UNARY("Neg", TN_NEGATE, "floats, complexes, signed"),
    UNARY("Rint", TN_ROUND, "floats"),
    UNARY("Round", TN_ROUND, "floats, signed"),
    UNARY("Sign", TN_SIGN, "floats, complexes, signed"),
    UNARY("Square", TN_SQUARE, "numbers"),
    ANALYTIC("Acos", TN_ACOS),
    ANALYTIC("Acosh", TN_ACOSH),
    ANALYTIC("Asin", TN_ASIN),
    ANALYTIC("Asinh", TN_ASINH),
    ANALYTIC("Atan", TN_ATAN),
    ANALYTIC("Atanh", TN_ATANH),
    ANALYTIC("Cos", TN_COS),
    ANALYTIC("Cosh", TN_COSH),
    ANALYTIC("Exp", TN_EXP),
    ANALYTIC("Expm1", TN_EXPM1),
    ANALYTIC("Inv", TN_RECIPROCAL),
    ANALYTIC("Log", TN_LOG),
    ANALYTIC("Log1p", TN_LOG1P),
    ANALYTIC("Reciprocal", TN_RECIPROCAL),
    ANALYTIC("Rsqrt", TN_RSQRT),
    ANALYTIC("Sigmoid", TN_SIGMOID),
    ANALYTIC("Sin", TN_SIN),
    ANALYTIC("Sinh", TN_SINH),
    ANALYTIC("Sqrt", TN_SQRT),
    ANALYTIC("Tan", TN_TAN),
    ANALYTIC("Tanh", TN_TANH),
    ACTIVATION("Elu", TN_ELU, "floats"),
    ACTIVATION("Relu", TN_RELU, "reals"),
    ACTIVATION("Relu6", TN_RELU6, "reals"),
    ACTIVATION("Selu", TN_SELU, "floats"),
    ACTIVATION("Softplus", TN_SOFTPLUS, "floats"),
    ACTIVATION("Softsign", TN_SOFTSIGN, "floats"),
    OP("LeakyRelu", TN_LEAKY_RELU, "features: T", "activations: T", "alpha: float = 0.2, T: {floats} = float32",
       SAME_TYPE, check_with_alpha),
    PREDICATE("IsFinite", TN_IS_FINITE),
    PREDICATE("IsInf", TN_IS_INF),
    PREDICATE("IsNan", TN_IS_NAN),

    PART("Angle", TN_ANGLE, "input", "output"),
    PART("ComplexAbs", TN_COMPLEX_ABS, "x", "y"),
    PART("Imag", TN_IMAGINARY_PART, "input", "output"),
    PART("Real", TN_REAL_PART, "input", "output"),
    OP("Conj", TN_CONJUGATE, "input: T", "output: T", "T: {complexes} = complex64", SAME_TYPE, check_unary),
    OP("Complex", TN_COMPLEX, "real: T, imag: T", "out: Tout",
       "T: {float32, float64} = float32, Tout: {complexes} = complex64", OTHER_TYPE, check_complex),

    COMMUTING("AddV2", TN_ADD, "numbers"),
    COMMUTING("BitwiseAnd", TN_AND, "integers"),
    COMMUTING("BitwiseOr", TN_OR, "integers"),
    COMMUTING("BitwiseXor", TN_XOR, "integers"),
    BINARY("Div", TN_DIVIDE, "numbers"),
    BINARY("DivNoNan", TN_DIVIDE_NO_NAN, "floats, complexes"),
    BINARY("FloorDiv", TN_FLOOR_DIVIDE, "reals"),
    BINARY("FloorMod", TN_FLOOR_MOD, "reals"),
    COMMUTING("Maximum", TN_MAXIMUM, "reals"),
    COMMUTING("Minimum", TN_MINIMUM, "reals"),
    BINARY("Mod", TN_TRUNCATE_MOD, "floats, indices"),
    COMMUTING("Mul", TN_MULTIPLY, "numbers"),
    BINARY("MulNoNan", TN_MULTIPLY_NO_NAN, "floats, complexes"),
    BINARY("Pow", TN_POWER, "floats, complexes, signed"),
    BINARY("RealDiv", TN_DIVIDE, "numbers"),
    COMMUTING("SquaredDifference", TN_SQUARED_DIFFERENCE, "floats, complexes, indices"),
    BINARY("Sub", TN_SUBTRACT, "numbers"),
    BINARY("TruncateDiv", TN_TRUNCATE_DIVIDE, "reals"),
    BINARY("TruncateMod", TN_TRUNCATE_MOD, "floats, indices"),
    BINARY("Xdivy", TN_X_DIVIDE_Y, "floats, complexes"),
    BINARY("Xlog1py", TN_X_LOG1P_Y, "floats, complexes"),
    BINARY("Xlogy", TN_X_LOG_Y, "floats, complexes"),
    OP("Add", TN_ADD, "x: T, y: T", "z: T", TYPES("floats, complexes, signed, uint8, string"),
       SAME_TYPE | TN_OP_COMMUTES, check_add),
    OP("Atan2", TN_ATAN2, "y: T, x: T", "z: T", TYPES("floats"), SAME_TYPE, check_binary),
    OP("BiasAdd", TN_ADD, "value: T, bias: T", "output: T", "T: {numbers}, data_format: {'NHWC', 'NCHW'} = 'NHWC'",
       SAME_TYPE | TN_OP_WANTS_CHANNELS_LAST, check_bias_add),
    OP("BiasAddV1", TN_ADD, "value: T, bias: T", "output: T", TYPES("numbers"), SAME_TYPE, check_bias_add),
    SHIFT("LeftShift", TN_SHIFT_LEFT),
    SHIFT("RightShift", TN_SHIFT_RIGHT),

    BACKPROP("EluGrad", TN_ELU_GRAD, "outputs", "floats"),
    BACKPROP("ReluGrad", TN_RELU_GRAD, "features", "reals"),
    BACKPROP("Relu6Grad", TN_RELU6_GRAD, "features", "reals"),
    BACKPROP("SeluGrad", TN_SELU_GRAD, "outputs", "floats"),
    BACKPROP("SoftplusGrad", TN_SOFTPLUS_GRAD, "features", "floats"),
    BACKPROP("SoftsignGrad", TN_SOFTSIGN_GRAD, "features", "floats"),
    GRADIENT("ReciprocalGrad", TN_RECIPROCAL_GRAD),
    GRADIENT("RsqrtGrad", TN_RSQRT_GRAD),
    GRADIENT("SigmoidGrad", TN_SIGMOID_GRAD),
    GRADIENT("SqrtGrad", TN_SQRT_GRAD),
    GRADIENT("TanhGrad", TN_TANH_GRAD),
    GRADIENT("InvGrad", TN_RECIPROCAL_GRAD),
    OP("LeakyReluGrad", TN_LEAKY_RELU_GRAD, "gradients: T, features: T", "backprops: T",
       "alpha: float = 0.2, T: {floats} = float32", SAME_TYPE, check_gradient),

    EQUALITY("Equal", TN_EQUAL),
    EQUALITY("NotEqual", TN_NOT_EQUAL),
    ORDER("Greater", TN_GREATER),
    ORDER("GreaterEqual", TN_GREATER_EQUAL),
    ORDER("Less", TN_LESS),
    ORDER("LessEqual", TN_LESS_EQUAL),
    LOGICAL("LogicalAnd", TN_AND),
    LOGICAL("LogicalOr", TN_OR),
    OP("LogicalNot", TN_NOT, "x: bool", "y: bool", NULL, SAME_TYPE, check_unary),

    GATED("_GeluErf", TN_GELU_ERF),
    GATED("_GeluErfc", TN_GELU_ERFC),
    GATED("_GeluTanh", TN_GELU_TANH),
    GATED("_HardSwish", TN_HARD_SWISH),
    GATED("_Swish", TN_SWISH),

    SELECT("Select", TN_OP_BORROWS | TN_OP_IN_PLACE, check_select),
    SELECT("SelectV2", SAME_TYPE, check_broadcast),
    OP("ClipByValue", TN_CLIP, "t: T, clip_value_min: T, clip_value_max: T", "output: T", TYPES("reals"), SAME_TYPE,
       check_clip),
    {.name = "AddN",
     .inputs = "inputs: N * T",
     .outputs = "sum: T",
     .attrs = "N: int, T: {numbers, variant}",
     .flags = OTHER_TYPE | TN_OP_COMMUTES,
     .check = check_add_n,
     .kernel = run_add_n,
     .user = (void *)&(const tn_operation){TN_ADD}},
};

tn_status tn_register_elementwise_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
