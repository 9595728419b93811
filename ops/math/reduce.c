/* The one reduction: Sum, Mean, Prod, Max, Min, All and Any over any axes.
 *
 * Adjacent axes are merged, and each run of reduced ones is folded in passes over a tensor seen as [outer, length,
 * inner]. A pass folds pieces of bounded length and leaves their results to the next. That keeps the rounding error of
 * a long sum small, gives threads their shares, and makes the result the same for any number of them. */
#include "ops/math/shared.h"
#include <inttypes.h>

enum { COLUMN_PIECE = 128, COLUMN_TILE = 2048, NARROW = 16 };

typedef struct reduction_kind {
  tn_fold fold;
  bool is_mean;
} reduction_kind;

typedef struct reduction {
  const tn_fold_loops *loops;
  tn_dtype dtype; /* that it is computed in */
  size_t rank;
  uint32_t is_reduced; /* a bit for each of the merged axes */
  size_t dims[TN_MAX_RANK];
} reduction;

typedef struct pass {
  const tn_fold_loops *loops;
  size_t size, outer, length, inner;
  size_t piece, pieces, tiles;
  const char *in;
  char *out;
} pass;

tn_dtype tn_fold_dtype(tn_fold fold, tn_dtype dtype) {
  while (!tn_plain_folds[dtype][fold].scan && !tn_plain_folds[dtype][fold].locate) dtype = tn_wider_dtype(dtype);
  return dtype;
}

static void fold_whole_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const pass *p = user;
  p->loops->rows(end - begin, p->length, p->in + begin * p->length * p->size, p->out + begin * p->size);
}

/* Folds a few columns. Rows are first laid side by side, so that the loop works on whole vectors. */
static void fold_narrow(const pass *p, size_t length, const char *in, char *out) {
  _Alignas(TN_ALIGNMENT) char partial[(NARROW + 1) * NARROW * sizeof(double _Complex)];
  size_t width = NARROW * p->inner, wide_rows = length / NARROW, rest = length % NARROW;
  p->loops->columns(width, wide_rows, width, in, partial);
  if (rest) p->loops->columns(p->inner, rest, p->inner, in + wide_rows * width * p->size, partial + width * p->size);
  p->loops->columns(p->inner, NARROW + (rest != 0), p->inner, partial, out);
}

/* A unit is one tile of columns of one piece of one outer position. */
static void fold_units(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const pass *p = user;
  size_t tile = begin % p->tiles, piece = begin / p->tiles % p->pieces, outer = begin / p->tiles / p->pieces;
  for (size_t unit = begin; unit < end; unit++) {
    size_t row = piece * p->piece, length = TN_MIN(p->piece, p->length - row), column = tile * COLUMN_TILE;
    const char *in = p->in + ((outer * p->length + row) * p->inner + column) * p->size;
    char *out = p->out + ((outer * p->pieces + piece) * p->inner + column) * p->size;
    if (p->inner == 1)
      p->loops->rows(1, length, in, out);
    else if (p->inner < NARROW && length >= 4 * NARROW)
      fold_narrow(p, length, in, out);
    else
      p->loops->columns(TN_MIN(COLUMN_TILE, p->inner - column), length, p->inner, in, out);
    if (++tile < p->tiles) continue;
    tile = 0;
    if (++piece < p->pieces) continue;
    piece = 0;
    outer++;
  }
}

static void run_pass(const tn_call *call, pass *p) {
  size_t unit_size = TN_MIN(p->piece, p->length) * TN_MIN(COLUMN_TILE, p->inner);
  tn_task task = p->inner == 1 && p->pieces == 1 ? fold_whole_rows : fold_units;
  size_t units = p->outer * p->pieces * p->tiles;
  if (units * unit_size < 2 * TN_MATH_GRAIN)
    task(0, units, 0, p);
  else
    tn_call_parallel(call, units, 2 * TN_MATH_GRAIN / unit_size + 1, task, p);
}

/* The longest reduced axis that is left goes next, since it leaves the least. */
static size_t next_axis(const size_t *dims, uint32_t pending) {
  size_t best = (size_t)__builtin_ctz(pending);
  for (size_t axis = best + 1; axis < TN_MAX_RANK && pending >> axis; axis++)
    if (pending >> axis & 1 && dims[axis] > dims[best]) best = axis;
  return best;
}

static tn_status fold_axes(tn_call *call, const reduction *plan, const void *in, void *out) {
  size_t dims[TN_MAX_RANK];
  memcpy(dims, plan->dims, sizeof dims);
  for (uint32_t pending = plan->is_reduced; pending;) {
    size_t axis = next_axis(dims, pending);
    pass p = {.loops = plan->loops, .size = tn_dtype_sizes[plan->dtype], .outer = 1, .inner = 1, .in = in};
    for (size_t i = 0; i < axis; i++) p.outer *= dims[i];
    for (size_t i = axis + 1; i < plan->rank; i++) p.inner *= dims[i];
    p.length = dims[axis];
    p.piece = p.inner < NARROW ? TN_ROW_PIECE : COLUMN_PIECE;
    p.pieces = dims[axis] = p.length <= p.piece ? 1 : (p.length - 1) / p.piece + 1;
    p.tiles = (p.inner - 1) / COLUMN_TILE + 1;
    if (p.pieces == 1) pending &= ~(UINT32_C(1) << axis);
    in = p.out = pending ? tn_call_memory(call, p.outer * p.pieces * p.inner, p.size) : out;
    if (!p.out) return tn_call_status(call);
    run_pass(call, &p);
  }
  return TN_OK;
}

static void divide_by(const tn_call *call, tn_dtype dtype, void *sums, size_t count, int64_t divisor) {
  const tn_context *context = call->scope->context;
  union {
    int64_t integer;
    float single;
    double parts[2];
  } by = {.parts = {(double)divisor, 0}};
  if (dtype == TN_FLOAT32) by.single = (float)divisor;
  if (tn_dtype_in(dtype, TN_INTEGERS)) by.integer = TN_MAX(divisor, 1);
  tn_loop divide = *tn_loop_entry(context, TN_DIVIDE, dtype, count);
  divide(count, sums, sums, &by, NULL, 2); // NOLINT(clang-analyzer-core.CallAndMessage): each type of sums has one
}

/* Narrow integers start an empty fold from their own limits, not from those of the type that they are computed in. */
static void fill_limits(const tn_tensor *output, bool greatest) {
  int bits = 8 * tn_dtype_sizes[output->dtype];
  bool is_signed = tn_dtype_in(output->dtype, TN_SIGNED);
  uint32_t highest = UINT32_MAX >> (32 - bits + is_signed), limit = greatest ? highest : ~highest;
  for (size_t i = 0; i < output->count; i++)
    if (bits == 8)
      ((uint8_t *)output->data)[i] = (uint8_t)limit;
    else if (bits == 16)
      ((uint16_t *)output->data)[i] = (uint16_t)limit;
    else
      ((uint32_t *)output->data)[i] = limit;
}

static tn_status run_reduction(tn_call *call) {
  const reduction_kind *kind = call->use->op->def.user;
  const reduction *plan = call->params;
  const tn_tensor *input = call->inputs[0], *output = call->outputs[0];
  if (!output->count) return TN_OK;
  if (!input->count && kind->fold >= TN_FOLD_MAX && plan->dtype != input->dtype &&
      tn_dtype_in(input->dtype, TN_INTEGERS)) {
    fill_limits(output, kind->fold == TN_FOLD_MIN);
    return TN_OK;
  }
  const void *in = tn_input_as(call, plan->dtype);
  void *out = in ? tn_output_as(call, plan->dtype) : NULL;
  if (!out) return tn_call_status(call);
  if (input->count)
    TN_TRY(fold_axes(call, plan, in, out));
  else
    plan->loops->rows(output->count, 0, in, out);
  if (kind->is_mean) divide_by(call, plan->dtype, out, output->count, (int64_t)(input->count / output->count));
  tn_finish_output(call, plan->dtype, out);
  return TN_OK;
}

static tn_status read_axes(tn_call *call, const tn_tensor *axes, tn_shape shape, uint32_t *is_reduced) {
  for (size_t i = 0; i < axes->count; i++) {
    int axis = 0;
    TN_TRY(tn_resolve_axis(call, tn_tensor_integer(axes, i), shape, &axis));
    if (*is_reduced >> axis & 1)
      return tn_call_fail(call, TN_INVALID_ARGUMENT,
                          "axis %d of shape %s is listed twice, but may be reduced only once", axis,
                          TN_SHAPE_TEXT(shape));
    *is_reduced |= UINT32_C(1) << axis;
  }
  return TN_OK;
}

/* What can be said without the values of the axes. */
static tn_status infer_rank(tn_call *call, tn_shape shape, bool keeps_dims) {
  const tn_tensor *axes = call->inputs[1];
  bool is_counted = tn_shape_is_known(axes->shape) && axes->count <= (size_t)shape.rank;
  if (!keeps_dims && !is_counted) return TN_OK;
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < shape.rank; i++) dims[i] = keeps_dims && shape.dims[i] == 1 ? 1 : TN_UNKNOWN;
  return tn_call_set_shape(call, 0, (tn_shape){shape.rank - (keeps_dims ? 0 : (int)axes->count), dims});
}

static tn_status plan_reduction(tn_call *call, tn_shape shape, uint32_t is_reduced) {
  const reduction_kind *kind = call->use->op->def.user;
  reduction *plan = tn_call_params(call, sizeof *plan);
  if (!plan) return tn_call_status(call);
  plan->dtype = tn_fold_dtype(kind->fold, call->inputs[0]->dtype);
  if (kind->is_mean && plan->dtype == TN_INT32) plan->dtype = TN_INT64;
  plan->loops = tn_fold_loops_of(call->scope->context, kind->fold, plan->dtype);
  for (int i = 0; i < shape.rank; i++) {
    uint32_t reduced = is_reduced >> i & 1;
    if (shape.dims[i] == 1) continue;
    if (plan->rank && (plan->is_reduced >> (plan->rank - 1) & 1) == reduced) {
      plan->dims[plan->rank - 1] *= (size_t)shape.dims[i];
    } else {
      plan->is_reduced |= reduced << plan->rank;
      plan->dims[plan->rank++] = (size_t)shape.dims[i];
    }
  }
  return TN_OK;
}

static tn_status check_reduction(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  const tn_tensor *axes = tn_call_value(call, 1);
  if (shape.rank == TN_UNKNOWN) return TN_OK;
  bool keeps_dims = tn_call_bool(call, "keep_dims"), folds_anything = false;
  if (!axes) return infer_rank(call, shape, keeps_dims);
  uint32_t is_reduced = 0;
  TN_TRY(read_axes(call, axes, shape, &is_reduced));

  int64_t dims[TN_MAX_RANK];
  tn_shape result = {0, dims};
  for (int i = 0; i < shape.rank; i++) {
    bool reduced = is_reduced >> i & 1;
    folds_anything |= reduced && shape.dims[i] != 1;
    if (!reduced || keeps_dims) dims[result.rank++] = reduced ? 1 : shape.dims[i];
  }
  if (!tn_shape_is_known(shape)) return tn_call_set_shape(call, 0, result);
  if (!folds_anything) return tn_call_forward(call, 0, 0, result);
  TN_TRY(tn_call_set_shape(call, 0, result));
  return plan_reduction(call, shape, is_reduced);
}

#define OP(op_name, type, declared, ...)                                                                               \
  TN_OP_ROW(TN_OP_BORROWS, op_name, "input: " type ", reduction_indices: Tidx", "output: " type,                       \
            "keep_dims: bool = false, " declared "Tidx: {indices} = int32", check_reduction, run_reduction,            \
            .user = (void *)&(const reduction_kind){__VA_ARGS__})

static const tn_op_def ops[] = {
    OP("Sum", "T", "T: {numbers}, ", .fold = TN_FOLD_SUM),
    OP("Mean", "T", "T: {numbers}, ", .fold = TN_FOLD_SUM, .is_mean = true),
    OP("Prod", "T", "T: {numbers}, ", .fold = TN_FOLD_PRODUCT),
    OP("Max", "T", "T: {reals}, ", .fold = TN_FOLD_MAX),
    OP("Min", "T", "T: {reals}, ", .fold = TN_FOLD_MIN),
    OP("Any", "bool", "", .fold = TN_FOLD_MAX),
    OP("All", "bool", "", .fold = TN_FOLD_MIN),
};

tn_status tn_register_reduction_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
