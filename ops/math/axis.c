/* Ops that work along one axis: ArgMax, ArgMin, Cumsum, Cumprod, Softmax and LogSoftmax. */
#include "ops/math/shared.h"

/* The input as [outer, length, inner]. A line is the `length` elements at one outer and one inner position. */
typedef struct lines {
  size_t outer, length, inner;
  tn_fold fold;
  tn_dtype dtype; /* that it is computed in */
  bool is_exclusive, is_reversed, is_logarithm;
} lines;

typedef struct job {
  const tn_context *context;
  const lines *lines;
  const char *in;
  char *out;
} job;

/* Makes the call's params; or NULL. */
static lines *plan_lines(tn_call *call, int axis) {
  tn_shape shape = call->inputs[0]->shape;
  lines *plan = tn_call_params(call, sizeof *plan);
  if (!plan) return NULL;
  *plan = (lines){.outer = 1, .length = (size_t)shape.dims[axis], .inner = 1};
  for (int i = 0; i < axis; i++) plan->outer *= (size_t)shape.dims[i];
  for (int i = axis + 1; i < shape.rank; i++) plan->inner *= (size_t)shape.dims[i];
  plan->fold = *(const tn_fold *)call->use->op->def.user;
  plan->dtype = tn_fold_dtype(plan->fold, call->inputs[0]->dtype);
  return plan;
}

/* Runs `task` over `count` equal shares of the input, each of whose elements costs about as much as 4 additions. */
static tn_status run_lines(tn_call *call, tn_task task, size_t count, tn_dtype computed_output) {
  const lines *plan = call->params;
  size_t elements = call->inputs[0]->count;
  if (!elements) return TN_OK;
  job work = {.context = call->scope->context, .lines = plan, .in = tn_input_as(call, plan->dtype)};
  if (!work.in || !(work.out = tn_output_as(call, computed_output))) return tn_call_status(call);
  if (elements < TN_MATH_GRAIN / 4)
    task(0, count, 0, &work);
  else
    tn_call_parallel(call, count, TN_MATH_GRAIN / 4 / (elements / count) + 1, task, &work);
  tn_finish_output(call, computed_output, work.out);
  return TN_OK;
}

static void locate_extremes(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const job *work = user;
  const lines *plan = work->lines;
  const tn_vector_folds *vector = TN_SIMD_PICK(work->context, tn_math_folds);
  size_t (*locate_in_row)(size_t, const float *) = plan->fold == TN_FOLD_MAX ? vector->locate_max : vector->locate_min;
  bool uses_vectors = plan->dtype == TN_FLOAT32 && plan->inner == 1 && plan->length >= 8;
  size_t size = tn_dtype_sizes[plan->dtype], outer = begin / plan->inner, inner = begin % plan->inner;
  for (size_t line = begin; line < end; line++) {
    const void *first = work->in + (outer * plan->length * plan->inner + inner) * size;
    size_t position = uses_vectors ? locate_in_row(plan->length, first)
                                   : tn_plain_folds[plan->dtype][plan->fold].locate(plan->length, plan->inner, first);
    ((int64_t *)work->out)[line] = (int64_t)position;
    if (++inner < plan->inner) continue;
    inner = 0;
    outer++;
  }
}

static tn_status run_arg_extreme(tn_call *call) {
  return run_lines(call, locate_extremes, call->outputs[0]->count, TN_INT64);
}

static tn_status check_arg_extreme(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  int axis;
  TN_TRY(tn_read_axis(call, 1, shape, &axis));
  if (shape.rank <= 0) return TN_OK;
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < shape.rank - 1; i++) dims[i] = axis < 0 ? TN_UNKNOWN : shape.dims[i + (i >= axis)];
  TN_TRY(tn_call_set_shape(call, 0, (tn_shape){shape.rank - 1, dims}));
  if (axis < 0) return TN_OK;

  tn_dtype dtype = tn_call_output_dtype(call, 0);
  uint64_t greatest = UINT64_MAX >> (64 - 8 * tn_dtype_sizes[dtype] + tn_dtype_in(dtype, TN_SIGNED));
  if (shape.dims[axis] == 0)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "axis %d of shape %s is empty, but needs an element to point to",
                        axis, TN_SHAPE_TEXT(shape));
  if (shape.dims[axis] - 1 > (int64_t)greatest)
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "axis %d of shape %s has more positions than output_type %s can hold", axis,
                        TN_SHAPE_TEXT(shape), tn_dtype_name(dtype));
  return !tn_shape_is_known(shape) || plan_lines(call, axis) ? TN_OK : tn_call_status(call);
}

static void scan_lines(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const job *work = user;
  const lines *plan = work->lines;
  size_t size = tn_dtype_sizes[plan->dtype], outer = begin / plan->inner, inner = begin % plan->inner;
  size_t start = plan->is_reversed ? plan->length - 1 : 0;
  ptrdiff_t stride = plan->is_reversed ? -(ptrdiff_t)plan->inner : (ptrdiff_t)plan->inner;
  for (size_t line = begin; line < end; line++) {
    size_t offset = ((outer * plan->length + start) * plan->inner + inner) * size;
    tn_plain_folds[plan->dtype][plan->fold].scan(plan->length, stride, plan->is_exclusive, work->in + offset,
                                                 work->out + offset);
    if (++inner < plan->inner) continue;
    inner = 0;
    outer++;
  }
}

/* Where many lines lie side by side, each row of results is the one before it combined with a row of the input. */
static void scan_planes(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const job *work = user;
  const lines *plan = work->lines;
  tn_loop combine =
      *tn_loop_entry(work->context, plan->fold == TN_FOLD_SUM ? TN_ADD : TN_MULTIPLY, plan->dtype, plan->inner);
  size_t row_bytes = plan->inner * tn_dtype_sizes[plan->dtype];
  ptrdiff_t step = plan->is_reversed ? -(ptrdiff_t)row_bytes : (ptrdiff_t)row_bytes;
  for (size_t outer = begin; outer < end; outer++) {
    size_t offset = (outer * plan->length + (plan->is_reversed ? plan->length - 1 : 0)) * row_bytes;
    const char *in = work->in + offset;
    char *out = work->out + offset;
    if (plan->is_exclusive)
      tn_fold_loops_of(work->context, plan->fold, plan->dtype)->rows(plan->inner, 0, in, out);
    else
      memcpy(out, in, row_bytes);
    for (size_t row = 1; row < plan->length; row++, in += step, out += step)
      combine(plan->inner, out + step, out, plan->is_exclusive ? in : in + step, NULL, 0);
  }
}

static tn_status run_scan(tn_call *call) {
  const lines *plan = call->params;
  return plan->inner >= 8 ? run_lines(call, scan_planes, plan->outer, plan->dtype)
                          : run_lines(call, scan_lines, plan->outer * plan->inner, plan->dtype);
}

static tn_status check_scan(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  int axis;
  TN_TRY(tn_read_axis(call, 1, shape, &axis));
  TN_TRY(tn_call_set_shape(call, 0, shape));
  if (axis < 0 || !tn_shape_is_known(shape)) return TN_OK;
  lines *plan = plan_lines(call, axis);
  if (!plan) return tn_call_status(call);
  plan->is_exclusive = tn_call_bool(call, "exclusive");
  plan->is_reversed = tn_call_bool(call, "reverse");
  return TN_OK;
}

static void normalize_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const job *work = user;
  const lines *plan = work->lines;
  tn_softmax_loop loop =
      plan->dtype == TN_FLOAT32 ? TN_SIMD_PICK(work->context, tn_math_folds)->softmax : tn_softmax_f64;
  size_t offset = begin * plan->length * tn_dtype_sizes[plan->dtype];
  loop(end - begin, plan->length, plan->is_logarithm, work->in + offset, work->out + offset);
}

static tn_status run_softmax(tn_call *call) {
  const lines *plan = call->params;
  return run_lines(call, normalize_rows, plan->outer, plan->dtype);
}

static tn_status check_softmax(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  if (!shape.rank) return tn_call_fail(call, TN_INVALID_ARGUMENT, "logits is a scalar, but needs at least 1 dimension");
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return !tn_shape_is_known(shape) || plan_lines(call, shape.rank - 1) ? TN_OK : tn_call_status(call);
}

static tn_status check_log_softmax(tn_call *call) {
  TN_TRY(check_softmax(call));
  lines *plan = call->params;
  if (plan) plan->is_logarithm = true;
  return TN_OK;
}

#define OP(op_name, fold, ins, outs, declared, op_flags, op_check, op_kernel)                                          \
  TN_OP_ROW(TN_OP_BORROWS | (op_flags), op_name, ins, outs, declared, op_check, op_kernel,                             \
            .user = (void *)&(const tn_fold){fold})
#define ARG_EXTREME(name, fold, axis_types, output_types)                                                              \
  OP(name, fold, "input: T, dimension: Tidx", "output: output_type",                                                   \
     "T: {reals, bool}, Tidx: {" axis_types "} = int32, output_type: {" output_types "} = int64", 0,                   \
     check_arg_extreme, run_arg_extreme)
#define SCAN(name, fold)                                                                                               \
  OP(name, fold, "x: T, axis: Tidx", "out: T",                                                                         \
     "exclusive: bool = false, reverse: bool = false, T: {numbers}, Tidx: {indices} = int32", 0, check_scan, run_scan)
#define SOFTMAX(name, output, check)                                                                                   \
  OP(name, TN_FOLD_SUM, "logits: T", output ": T", "T: {floats}", TN_OP_IN_PLACE, check, run_softmax)

static const tn_op_def ops[] = {
    ARG_EXTREME("ArgMax", TN_FOLD_MAX, "int16, indices", "int16, uint16, indices"),
    ARG_EXTREME("ArgMin", TN_FOLD_MIN, "indices", "indices"),
    SCAN("Cumsum", TN_FOLD_SUM),
    SCAN("Cumprod", TN_FOLD_PRODUCT),
    SOFTMAX("Softmax", "softmax", check_softmax),
    SOFTMAX("LogSoftmax", "logsoftmax", check_log_softmax),
};

tn_status tn_register_axis_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
