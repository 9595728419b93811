/* The rarer arithmetic: special functions, which are computed in float64, and short sequences of other ops. */
#include "ops/compose.h"
#include "ops/math/define.h"
#include "ops/math/shared.h"
#include "ops/math/special.h"
#include "ops/nn/staging.h"

/* exp(|x|) alone would overflow a little before the product does. */
static double bessel_i(int order, double x) {
  return tn_scaled_bessel_i(order, x) * exp(fabs(x) / 2) * exp(fabs(x) / 2);
}

UNARY(bessel_i0, double, double, bessel_i(0, x))
UNARY(bessel_i1, double, double, bessel_i(1, x))
UNARY(bessel_i0e, double, double, tn_scaled_bessel_i(0, x))
UNARY(bessel_i1e, double, double, tn_scaled_bessel_i(1, x))
UNARY(bessel_j0, double, double, j0(x))
UNARY(bessel_j1, double, double, j1(x))
UNARY(bessel_k0, double, double, tn_scaled_bessel_k(0, x) * exp(-x))
UNARY(bessel_k1, double, double, tn_scaled_bessel_k(1, x) * exp(-x))
UNARY(bessel_k0e, double, double, tn_scaled_bessel_k(0, x))
UNARY(bessel_k1e, double, double, tn_scaled_bessel_k(1, x))
UNARY(bessel_y0, double, double, y0(x))
UNARY(bessel_y1, double, double, y1(x))
UNARY(digamma, double, double, tn_digamma(x))
UNARY(inverse_erf, double, double, tn_inverse_erf(x))
UNARY(normal_quantile, double, double, tn_normal_quantile(x))
BINARY(lower_gamma, double, double, tn_incomplete_gamma(x, y, false))
BINARY(upper_gamma, double, double, tn_incomplete_gamma(x, y, true))
BINARY(polygamma, double, double, tn_polygamma(x, y))
BINARY(zeta, double, double, tn_zeta(x, y))
BINARY(next_float, float, float, nextafterf(x, y))
BINARY(next_double, double, double, nextafter(x, y))
TERNARY(incomplete_beta, double, double, tn_incomplete_beta(x, y, z))

/* Makes the params a program that runs one loop in `dtype`. */
static tn_status plan_loop(tn_call *call, tn_loop loop, tn_dtype dtype) {
  tn_shape shapes[3] = {0}, shape;
  int64_t dims[TN_MAX_RANK];
  size_t count = call->input_count, operands[3];
  for (size_t i = 0; i < count; i++) shapes[i] = call->inputs[i]->shape;
  TN_TRY(tn_set_broadcast_shape(call, shapes, count, dims, &shape));
  for (size_t i = 0; i < count; i++)
    if (!tn_shape_is_known(shapes[i])) return TN_OK;
  tn_program *program = tn_program_start(call, count);
  if (!program) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) operands[i] = tn_program_cast(program, i, dtype);
  tn_program_cast(program, tn_program_append(program, loop, dtype, count, operands, 0), call->inputs[0]->dtype);
  program->cost += 32;
  return tn_program_finish(call, program, shapes, shape);
}

static tn_status check_special(tn_call *call) { return plan_loop(call, *(tn_loop *)tn_call_user(call), TN_FLOAT64); }

static tn_status check_next_after(tn_call *call) {
  tn_dtype dtype = call->inputs[0]->dtype;
  return plan_loop(call, dtype == TN_FLOAT32 ? next_float : next_double, dtype);
}

static tn_status run_special(tn_call *call) {
  tn_program_run_call(call, call->outputs[0]->data); /* floats always have a result */
  return TN_OK;
}

static tn_status run_population_count(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  uint64_t mask = UINT64_MAX >> (64 - 8 * tn_dtype_sizes[x->dtype]);
  uint8_t *counts = call->outputs[0]->data;
  for (size_t i = 0; i < x->count; i++) counts[i] = (uint8_t)__builtin_popcountll((uint64_t)tn_index_at(x, i) & mask);
  return TN_OK;
}

static tn_status check_log_scan(tn_call *call) {
  int *axis = tn_call_params(call, sizeof *axis);
  if (!axis) return tn_call_status(call);
  TN_TRY(tn_read_axis(call, 1, call->inputs[0]->shape, axis));
  return tn_check_like_input(call);
}

static tn_status run_log_scan(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  if (!x->count) return TN_OK;
  int axis = *(const int *)call->params;
  size_t length = (size_t)x->shape.dims[axis], inner = (size_t)tn_dims_product(x->shape, axis + 1, x->shape.rank);
  bool is_exclusive = tn_call_bool(call, "exclusive"), is_reversed = tn_call_bool(call, "reverse");
  tn_dtype dtype = tn_working_dtype(x->dtype);
  void *out = tn_output_as(call, dtype);
  if (!out) return tn_call_status(call);
  for (size_t line = 0; line < x->count / length; line++) {
    double total = -INFINITY;
    for (size_t i = 0; i < length; i++) {
      size_t at = (line / inner * length + (is_reversed ? length - 1 - i : i)) * inner + line % inner;
      double before = total;
      total = tn_log_add(total, tn_tensor_number(x, at));
      if (dtype == TN_FLOAT32)
        ((float *)out)[at] = (float)(is_exclusive ? before : total);
      else
        ((double *)out)[at] = is_exclusive ? before : total;
    }
  }
  tn_finish_output(call, dtype, out);
  return TN_OK;
}

static tn_status approximate_equal(tn_call *call) {
  tn_tensor *x = call->inputs[0];
  TN_TRY(tn_require_shape(call, 1, x->shape));
  tn_tensor *distance = TN_COMPOSE(call, "Abs", TN_COMPOSE(call, "Sub", x, call->inputs[1]));
  tn_tensor *tolerance = tn_compose_number(call, x->dtype, (float)tn_call_float(call, "tolerance"));
  return tn_compose_give(call, 0, TN_COMPOSE(call, "LessEqual", distance, tolerance));
}

static tn_status euclidean_norm(tn_call *call) {
  tn_dtype dtype = call->inputs[0]->dtype;
  tn_tensor *x = tn_compose_cast(call, call->inputs[0], tn_working_dtype(dtype));
  tn_tensor *squares = TN_COMPOSE(call, "Mul", x, tn_dtype_in(dtype, TN_COMPLEXES) ? TN_COMPOSE(call, "Conj", x) : x);
  tn_tensor *sum =
      tn_compose(call, "Sum", TN_LIST(squares, call->inputs[1]), TN_ATTRS(*tn_call_attr(call, "keep_dims")));
  if (tn_dtype_in(dtype, TN_INTEGERS)) sum = tn_compose_cast(call, sum, TN_FLOAT64);
  return tn_compose_give(call, 0, tn_compose_cast(call, TN_COMPOSE(call, "Sqrt", sum), dtype));
}

/* Its operands are dense tensors that are said to hold many zeros. */
static tn_status sparse_matmul(tn_call *call) {
  tn_tensor *a = tn_compose_cast(call, call->inputs[0], TN_FLOAT32);
  tn_tensor *b = tn_compose_cast(call, call->inputs[1], TN_FLOAT32);
  tn_attrs attrs = TN_ATTRS(*tn_call_attr(call, "transpose_a"), *tn_call_attr(call, "transpose_b"));
  return tn_compose_give(call, 0, tn_compose(call, "MatMul", TN_LIST(a, b), attrs));
}

#define SPECIAL(name, inputs, output, types, loop)                                                                     \
  TN_OP_ROW(TN_OP_BORROWS | TN_OP_ELEMENTWISE, name, inputs, output ": T", "T: {" types "}", check_special,            \
            run_special, .user = (void *)&(const tn_loop){loop})
#define FUNCTION(name, loop) SPECIAL(name, "x: T", "y", "floats", loop)
#define WIDE "float32, float64"

static const tn_op_def ops[] = {
    FUNCTION("BesselI0", bessel_i0),
    FUNCTION("BesselI0e", bessel_i0e),
    FUNCTION("BesselI1", bessel_i1),
    FUNCTION("BesselI1e", bessel_i1e),
    FUNCTION("BesselJ0", bessel_j0),
    FUNCTION("BesselJ1", bessel_j1),
    FUNCTION("BesselK0", bessel_k0),
    FUNCTION("BesselK0e", bessel_k0e),
    FUNCTION("BesselK1", bessel_k1),
    FUNCTION("BesselK1e", bessel_k1e),
    FUNCTION("BesselY0", bessel_y0),
    FUNCTION("BesselY1", bessel_y1),
    FUNCTION("Digamma", digamma),
    FUNCTION("Erfinv", inverse_erf),
    FUNCTION("Ndtri", normal_quantile),
    SPECIAL("Igamma", "a: T, x: T", "z", "floats", lower_gamma),
    SPECIAL("Igammac", "a: T, x: T", "z", "floats", upper_gamma),
    SPECIAL("Polygamma", "a: T, x: T", "z", WIDE, polygamma),
    SPECIAL("Zeta", "x: T, q: T", "z", WIDE, zeta),
    SPECIAL("Betainc", "a: T, b: T, x: T", "z", WIDE, incomplete_beta),
    TN_OP_ROW(TN_OP_BORROWS | TN_OP_ELEMENTWISE, "NextAfter", "x1: T, x2: T", "output: T", "T: {" WIDE "} = float32",
              check_next_after, run_special),
    TN_OP_ROW(TN_OP_BORROWS | TN_OP_ELEMENTWISE, "PopulationCount", "x: T", "y: uint8", "T: {integers}",
              tn_check_like_input, run_population_count),
    TN_OP_ROW(TN_OP_BORROWS, "CumulativeLogsumexp", "x: T, axis: Tidx", "out: T",
              "exclusive: bool = false, reverse: bool = false, T: {floats}, Tidx: {indices} = int32", check_log_scan,
              run_log_scan),
    TN_COMPOSED_OP("ApproximateEqual", "x: T, y: T", "z: bool", "T: {floats}, tolerance: float = 0.00001",
                   approximate_equal),
    TN_COMPOSED_OP("EuclideanNorm", "input: T, reduction_indices: Tidx", "output: T",
                   "keep_dims: bool = false, T: {numbers}, Tidx: {indices} = int32", euclidean_norm),
    TN_COMPOSED_OP("SparseMatMul", "a: Ta, b: Tb", "product: float32",
                   "transpose_a: bool = false, transpose_b: bool = false, a_is_sparse: bool = false, "
                   "b_is_sparse: bool = false, Ta: {float32, bfloat16} = float32, Tb: {float32, bfloat16} = float32",
                   sparse_matmul),
};

tn_status tn_register_rare_math_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
