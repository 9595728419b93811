/* MatMul and the BatchMatMul family. */
#include "ops/nn/gemm.h"
#include "ops/nn/ops.h"
#include "ops/nn/product.h"
#include "ops/nn/staging.h"
#include <inttypes.h>

/* Multiply-adds that repay waking a thread. */
enum { THREAD_WORK = 256 * 1024 };

typedef struct matmul_params {
  tn_product product; /* of one pair of matrices, or of all if they share the right one */
  size_t pairs;
  bool transpose_a;
  bool is_adjoint; /* of complex matrices, which the product cannot take */
  bool splits_pairs;
} matmul_params;

typedef struct matmul_job {
  const tn_call *call;
  const matmul_params *params;
  const char *a, *b;
  char *c, *scratch;
  size_t thread_bytes, transposed_bytes;
} matmul_job;

/* The number of the matrix of `input` that meets output matrix `pair`. */
static size_t matrix_for(tn_shape input, tn_shape output, size_t pair) {
  size_t matrix = 0, step = 1;
  for (int axis = -3; axis >= -input.rank; axis--) {
    size_t length = (size_t)tn_shape_dim(output, axis), own = (size_t)tn_shape_dim(input, axis);
    if (own > 1) matrix += pair % length * step;
    pair /= length;
    step *= own;
  }
  return matrix;
}

static void multiply_adjoints(const matmul_params *params, const void *a, const void *b, void *c) {
  const tn_product *product = &params->product;
  tn_gemm gemm = {.dtype = product->dtype,
                  .rows = product->pixels,
                  .columns = product->outputs,
                  .depth = product->depth,
                  .a_stride = params->transpose_a ? product->pixels : product->depth,
                  .b_stride = product->is_transposed ? product->depth : product->outputs,
                  .c_stride = product->outputs,
                  .transpose_a = params->transpose_a,
                  .transpose_b = product->is_transposed,
                  .conjugate = true};
  tn_gemm_run(&gemm, a, b, c);
}

static void multiply_pairs(size_t begin, size_t end, size_t thread, void *user) {
  const matmul_job *job = user;
  const matmul_params *params = job->params;
  const tn_product *product = &params->product;
  const tn_call *call = job->call;
  size_t size = tn_dtype_sizes[product->dtype], rows = product->pixels, depth = product->depth;
  char *scratch = job->scratch + thread * job->thread_bytes;
  for (size_t pair = begin; pair < end; pair++) {
    size_t left = pair ? matrix_for(call->inputs[0]->shape, call->outputs[0]->shape, pair) : 0;
    size_t right = pair ? matrix_for(call->inputs[1]->shape, call->outputs[0]->shape, pair) : 0;
    tn_product_data data = {.input = job->a + left * rows * depth * size,
                            .weights = job->b + right * depth * product->outputs * size,
                            .output = job->c + pair * rows * product->outputs * size};
    if (params->is_adjoint && depth) {
      multiply_adjoints(params, data.input, data.weights, data.output);
      continue;
    }
    if (params->transpose_a) {
      tn_transpose_matrix(scratch, data.input, depth, rows, size);
      data.input = scratch;
    }
    tn_product_run(call, product, &data, scratch + job->transposed_bytes);
  }
}

static tn_status run_matmul(tn_call *call) {
  const matmul_params *params = call->params;
  const tn_product *product = &params->product;
  if (!call->outputs[0]->count) return TN_OK;
  matmul_job job = {.call = call, .params = params};
  if (params->transpose_a)
    job.transposed_bytes = tn_round_up(product->pixels * product->depth * tn_dtype_sizes[product->dtype], TN_ALIGNMENT);
  job.thread_bytes = job.transposed_bytes + tn_product_scratch_bytes(product);
  size_t threads = params->splits_pairs ? (size_t)call->scope->context->options.threads : 1;
  if (!(job.a = tn_stage_input(call, 0, product->dtype, false)) ||
      !(job.b = tn_stage_input(call, 1, product->dtype, false)) || !(job.c = tn_stage_output(call, false)) ||
      !(job.scratch = tn_call_memory(call, threads, job.thread_bytes)))
    return tn_call_status(call);
  if (params->splits_pairs) {
    size_t pair_work = product->pixels * product->outputs * (product->depth + 1);
    tn_call_parallel(call, params->pairs, THREAD_WORK / pair_work + 1, multiply_pairs, &job);
  } else {
    multiply_pairs(0, params->pairs, 0, &job);
  }
  return tn_unstage_output(call, job.c, false);
}

static size_t count_matrices(tn_shape shape) {
  size_t count = 1;
  for (int axis = 0; axis < shape.rank - 2; axis++) count *= (size_t)shape.dims[axis];
  return count;
}

static tn_status prepare_matmul(tn_call *call) {
  matmul_params *params = call->params;
  if (count_matrices(call->inputs[1]->shape) != 1) return TN_OK;
  return tn_product_prepare_alone(call, &params->product, 1);
}

static tn_status plan_matmul(tn_call *call, tn_shape output, bool transpose_a, bool transpose_b, bool conjugates) {
  matmul_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  tn_dtype dtype = tn_working_dtype(tn_call_output_dtype(call, 0));
  size_t rows = (size_t)tn_shape_dim(output, -2), threads = (size_t)call->scope->context->options.threads;
  size_t depth = (size_t)tn_shape_dim(call->inputs[0]->shape, transpose_a ? -2 : -1);
  params->pairs = count_matrices(output);
  params->transpose_a = transpose_a;
  params->is_adjoint = conjugates && (transpose_a || transpose_b) && tn_dtype_in(dtype, TN_COMPLEXES);
  if (!transpose_a && count_matrices(call->inputs[1]->shape) == 1) {
    rows *= params->pairs;
    params->pairs = 1;
  }
  params->splits_pairs =
      threads > 1 && params->pairs >= threads && (dtype == TN_FLOAT32 || !tn_gemm_uses_threads(dtype));
  params->product = tn_product_of_matrices(dtype, rows, depth, (size_t)tn_shape_dim(output, -1), transpose_b);
  return tn_product_plan(call, &params->product, params->splits_pairs ? 1 : threads);
}

/* `dims` holds the output's `batch_rank` leading dimensions, if that is known. */
static tn_status check_matrices(tn_call *call, int batch_rank, int64_t *dims, bool transpose_a, bool transpose_b,
                                bool conjugates) {
  tn_shape a = call->inputs[0]->shape, b = call->inputs[1]->shape;
  int64_t columns = tn_shape_dim(a, transpose_a ? -2 : -1), rows = tn_shape_dim(b, transpose_b ? -1 : -2);
  if (tn_dims_differ(columns, rows))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "cannot multiply %s%s by %s%s: the first has %" PRId64 " columns and the second %" PRId64
                        " rows, which must be equal",
                        TN_SHAPE_TEXT(a), transpose_a ? " transposed" : "", TN_SHAPE_TEXT(b),
                        transpose_b ? " transposed" : "", columns, rows);
  if (batch_rank < 0) return TN_OK;
  dims[batch_rank] = tn_shape_dim(a, transpose_a ? -1 : -2);
  dims[batch_rank + 1] = tn_shape_dim(b, transpose_b ? -2 : -1);
  tn_shape output = {batch_rank + 2, dims};
  TN_TRY(tn_call_set_shape(call, 0, output));
  if (!tn_shape_is_known(a) || !tn_shape_is_known(b)) return TN_OK;
  return plan_matmul(call, output, transpose_a, transpose_b, conjugates);
}

static tn_status check_matmul(tn_call *call) {
  int64_t dims[2];
  TN_TRY(tn_require_rank(call, 0, 2));
  TN_TRY(tn_require_rank(call, 1, 2));
  return check_matrices(call, 0, dims, tn_call_bool(call, "transpose_a"), tn_call_bool(call, "transpose_b"), false);
}

static tn_status check_batches(tn_call *call, bool broadcasts) {
  tn_shape x = call->inputs[0]->shape, y = call->inputs[1]->shape;
  if (x.rank == 0 || x.rank == 1 || y.rank == 0 || y.rank == 1)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "x has shape %s and y %s, but each must have a rank of at least 2",
                        TN_SHAPE_TEXT(x), TN_SHAPE_TEXT(y));
  int64_t dims[TN_MAX_RANK];
  bool ranks_are_known = x.rank >= 0 && y.rank >= 0;
  int rank = ranks_are_known || !broadcasts ? TN_MAX(x.rank, y.rank) : TN_UNKNOWN;
  bool fits = broadcasts || !ranks_are_known || x.rank == y.rank;
  for (int axis = -3; axis >= -rank && fits; axis--) {
    int64_t left = x.rank < 0 || axis >= -x.rank ? tn_shape_dim(x, axis) : 1;
    int64_t right = y.rank < 0 || axis >= -y.rank ? tn_shape_dim(y, axis) : 1;
    if (broadcasts && (left == 1 || right == 1)) {
      dims[rank + axis] = left == 1 ? right : left;
    } else {
      fits = !tn_dims_differ(left, right);
      dims[rank + axis] = TN_MAX(left, right);
    }
  }
  if (!fits)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "x has shape %s and y %s, but all axes before the last two must %s",
                        TN_SHAPE_TEXT(x), TN_SHAPE_TEXT(y), broadcasts ? "broadcast" : "be equal");
  return check_matrices(call, rank - 2, dims, tn_call_bool(call, "adj_x"), tn_call_bool(call, "adj_y"), true);
}

static tn_status check_equal_batches(tn_call *call) { return check_batches(call, false); }
static tn_status check_broadcast_batches(tn_call *call) { return check_batches(call, true); }

static tn_status check_mixed_batches(tn_call *call) {
  tn_dtype result = tn_call_output_dtype(call, 0);
  for (size_t i = 0; i < 2; i++) {
    tn_dtype given = call->inputs[i]->dtype;
    bool are_integers = tn_dtype_in(given, TN_INTEGERS) && tn_dtype_in(result, TN_INTEGERS);
    bool become_floats = tn_dtype_in(given, TN_REALS) && tn_working_dtype(result) == TN_FLOAT32;
    if (given != result && !are_integers && !become_floats)
      return tn_call_fail(call, TN_UNSUPPORTED, "%s is %s, which is not converted to Tout, %s; cast it first",
                          i ? "y" : "x", tn_dtype_name(given), tn_dtype_name(result));
  }
  return check_batches(call, true);
}

#define BATCH_ATTRS "adj_x: bool = false, adj_y: bool = false, grad_x: bool = false, grad_y: bool = false"
#define MATMUL_OP(...) TN_OP_ROW(TN_OP_BORROWS, __VA_ARGS__, run_matmul, .prepare = prepare_matmul)

static const tn_op_def ops[] = {
    MATMUL_OP("MatMul", "a: T, b: T", "product: T",
              "transpose_a: bool = false, transpose_b: bool = false, "
              "T: {floats, complexes, unsigned, int32, int64}, grad_a: bool = false, grad_b: bool = false",
              check_matmul),
    MATMUL_OP("BatchMatMul", "x: T, y: T", "output: T", "T: {floats, complexes, int32, int64}, " BATCH_ATTRS,
              check_equal_batches),
    MATMUL_OP("BatchMatMulV2", "x: T, y: T", "output: T",
              "T: {floats, complexes, unsigned, int16, int32, int64}, " BATCH_ATTRS, check_broadcast_batches),
    MATMUL_OP("BatchMatMulV3", "x: Ta, y: Tb", "output: Tout",
              "Ta: {floats, complexes, signed, uint8}, Tb: {floats, complexes, signed, uint8}, "
              "Tout: {floats, complexes, int16, int32, int64}, " BATCH_ATTRS,
              check_mixed_batches),
};

tn_status tn_register_matmul_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
