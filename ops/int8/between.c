/* The ops on bytes that lie between products, and the guards of engines. */
#include "ops/builtin.h"
#include "ops/engine/guard.h"
#include "ops/int8/ops.h"
#include <math.h>

enum { BLOCK = 4096, THREAD_BLOCKS = 32 };

typedef struct work {
  const tn_call *call;
  const tn_int8_kernels *kernels;
  atomic_bool is_amiss;
} work;

/* Has `task` do the items, of `size` elements each. */
static tn_status run_items(tn_call *call, size_t count, size_t size, tn_task task) {
  work w = {call, tn_int8_kernels_for(call->scope->context), false};
  if (call->outputs[0]->count) tn_call_parallel(call, count, (size_t)BLOCK * THREAD_BLOCKS / size + 1, task, &w);
  if (!atomic_load(&w.is_amiss)) return TN_OK;
  return tn_call_fail(call, TN_OUT_OF_RANGE, "a value is NaN or too large to be quantised");
}

static const uint8_t *bytes_of(const tn_call *call, size_t input) { return call->inputs[input]->data; }
static uint8_t *output_of(const tn_call *call) { return call->outputs[0]->data; }

tn_int8_rounding tn_int8_rounding_of(const tn_call *call) {
  return (tn_int8_rounding){(float)tn_call_float(call, "low"), (float)tn_call_float(call, "high"),
                            (uint8_t)tn_call_int(call, "output_zero"), tn_int8_flip(tn_call_output_dtype(call, 0))};
}

/* Guards */

static tn_status check_quantize(tn_call *call) {
  TN_TRY(tn_require_single(call, 1));
  TN_TRY(tn_require_single(call, 2));
  return tn_check_like_input(call);
}

static void quantize_range(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  work *w = user;
  tn_tensor *const *inputs = w->call->inputs;
  tn_int8_rounding rounding = {-INFINITY, INFINITY, *bytes_of(w->call, 2), 0};
  if (!w->kernels->quantize(output_of(w->call) + begin, (const float *)inputs[0]->data + begin, end - begin,
                            1 / *(const float *)inputs[1]->data, rounding, TN_LARGEST_ORDINARY))
    atomic_store(&w->is_amiss, true);
}

static tn_status run_quantize(tn_call *call) { return run_items(call, call->inputs[0]->count, 1, quantize_range); }

static tn_status run_no_zeros(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  if ((*TN_SIMD_PICK(call->scope->context, tn_find_hazards))(x->data, x->count) & TN_HAZARD_ZERO)
    return tn_call_fail(call, TN_OUT_OF_RANGE, "a value is zero");
  memmove(call->outputs[0]->data, x->data, tn_tensor_bytes(x));
  return TN_OK;
}

/* Tables */

static tn_status check_table(tn_call *call) {
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(256)));
  return tn_check_like_input(call);
}

static void look_up_range(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const work *w = user;
  w->kernels->look_up(output_of(w->call) + begin, bytes_of(w->call, 0) + begin, end - begin, bytes_of(w->call, 1));
}

static tn_status run_table(tn_call *call) { return run_items(call, call->inputs[0]->count, 1, look_up_range); }

/* Sums and products of two tensors, and means. The first input is seen as [outer, rows, count]. */

typedef struct rows_params {
  size_t rows, count;
  tn_int8_pairing pairing;
} rows_params;

static tn_status check_rows(tn_call *call, const tn_tensor *without_rows) {
  rows_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  int64_t rows = tn_call_int(call, "rows"), count = tn_call_int(call, "count");
  size_t all = call->inputs[0]->count;
  params->rows = (size_t)rows;
  params->count = (size_t)count;
  params->pairing.a = TN_INT8_GRID(call, "a", call->inputs[0]->dtype);
  if (!tn_shape_is_known(call->inputs[0]->shape) || !tn_shape_is_known(without_rows->shape)) return TN_OK;
  TN_REQUIRE(call,
             rows > 0 && count > 0 && all % params->rows == 0 && all / params->rows == without_rows->count &&
                 without_rows->count % params->count == 0,
             "rows and count must fit the shapes");
  return TN_OK;
}

static tn_status check_pair(tn_call *call) {
  TN_TRY(check_rows(call, call->inputs[1]));
  tn_int8_pairing *pairing = &((rows_params *)call->params)->pairing;
  pairing->multiplies = tn_call_bool(call, "multiplies");
  pairing->b = TN_INT8_GRID(call, "b", call->inputs[1]->dtype);
  pairing->rounding = tn_int8_rounding_of(call);
  return tn_check_like_input(call);
}

/* The items are rows; or elements, if no row of `b` is met twice. */
static void pair_range(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const work *w = user;
  const rows_params *params = w->call->params;
  const uint8_t *a = bytes_of(w->call, 0), *b = bytes_of(w->call, 1);
  size_t rows = params->rows, count = params->count;
  if (rows == 1) w->kernels->pair(output_of(w->call) + begin, a + begin, b + begin, 1, end - begin, &params->pairing);
  for (size_t row = begin, taken; rows > 1 && row < end; row += taken) {
    taken = TN_MIN(end - row, rows - row % rows);
    w->kernels->pair(output_of(w->call) + row * count, a + row * count, b + row / rows * count, taken, count,
                     &params->pairing);
  }
}

static tn_status run_pair(tn_call *call) {
  const rows_params *params = call->params;
  size_t size = params->rows == 1 ? 1 : params->count;
  return run_items(call, call->inputs[0]->count / size, size, pair_range);
}

static tn_status check_sum(tn_call *call) {
  tn_shape shape = tn_call_attr(call, "output_shape")->as.shape;
  TN_REQUIRE(call, tn_shape_is_known(shape), "output_shape must be known");
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return check_rows(call, call->outputs[0]);
}

static void sum_range(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const work *w = user;
  const rows_params *params = w->call->params;
  for (size_t i = begin; i < end; i++)
    w->kernels->add_rows((float *)w->call->outputs[0]->data + i * params->count,
                         bytes_of(w->call, 0) + i * params->rows * params->count, params->rows, params->count,
                         params->pairing.a);
}

static tn_status run_sum(tn_call *call) {
  const rows_params *params = call->params;
  return run_items(call, call->outputs[0]->count / params->count, params->rows * params->count, sum_range);
}

/* Pools */

static tn_status check_pool(tn_call *call) {
  tn_window *window = tn_call_params(call, sizeof *window);
  if (!window) return tn_call_status(call);
  int64_t size[4], dims[4];
  TN_TRY(tn_window_read_list(call, "ksize", size));
  TN_REQUIRE(call, size[1] <= TN_INT8_MOST_POOLED && size[2] <= TN_INT8_MOST_POOLED / size[1],
             "the window is too large");
  TN_TRY(tn_window_read(call, "input", call->inputs[0]->shape, size[1], size[2], window));
  return tn_call_set_shape(call, 0,
                           tn_window_shape(window, window->y.output, window->x.output, window->channels, dims));
}

static void pool_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const work *w = user;
  const tn_window *window = w->call->params;
  const tn_window_axis *y = &window->y, *x = &window->x;
  int64_t channels = window->channels;
  uint8_t *to = output_of(w->call) + begin * (size_t)(x->output * channels);
  uint8_t flip = tn_int8_flip(w->call->inputs[0]->dtype);
  for (int64_t row = (int64_t)begin; row < (int64_t)end; row++) {
    const uint8_t *image = bytes_of(w->call, 0) + row / y->output * y->input * x->input * channels;
    int64_t top = row % y->output * y->stride - y->before, bottom = TN_MIN(top + y->taps, y->input);
    for (int64_t column = 0; column < x->output; column++, to += channels) {
      int64_t left = column * x->stride - x->before, right = TN_MIN(left + x->taps, x->input);
      const uint8_t *taps[TN_INT8_MOST_POOLED];
      size_t count = 0;
      for (int64_t i = TN_MAX(top, 0); i < bottom; i++)
        for (int64_t j = TN_MAX(left, 0); j < right; j++) taps[count++] = image + (i * x->input + j) * channels;
      w->kernels->largest(to, taps, count, (size_t)channels, flip);
    }
  }
}

static tn_status run_pool(tn_call *call) {
  const tn_window *window = call->params;
  size_t row_size = (size_t)(window->x.output * window->channels * window->y.taps * window->x.taps);
  return run_items(call, (size_t)(window->batch * window->y.output), row_size, pool_rows);
}

#define BYTES "{int8, uint8}"
#define ROWS_ATTRS "rows: int, count: int, a_scale: float, a_zero: int"

static const tn_op_def ops[] = {
    /* These two fail with TN_OUT_OF_RANGE where an engine has to run its fallback. */
    TN_OP_ROW(TN_OP_BORROWS, "_Int8Quantize", "x: float32, scale: float32, zero_point: uint8", "y: uint8", "",
              check_quantize, run_quantize),
    TN_OP_ROW(TN_OP_BORROWS | TN_OP_IN_PLACE, "_Int8NoZeros", "x: float32", "y: float32", "", tn_check_like_input,
              run_no_zeros),
    /* The table is read by the stored byte. */
    TN_OP_ROW(TN_OP_BORROWS | TN_OP_IN_PLACE, "_Int8Table", "x: T, table: U", "y: U", "T: " BYTES ", U: " BYTES,
              check_table, run_table),
    TN_OP_ROW(TN_OP_BORROWS | TN_OP_IN_PLACE, "_Int8Pair", "a: T, b: U", "y: out_type",
              "T: " BYTES ", U: " BYTES ", out_type: " BYTES
              ", multiplies: bool, b_scale: float, b_zero: int, " ROWS_ATTRS ", " TN_INT8_ROUNDING_ATTRS,
              check_pair, run_pair),
    TN_OP_ROW(TN_OP_BORROWS, "_Int8Sum", "a: T", "y: float32", "T: " BYTES ", output_shape: shape, " ROWS_ATTRS,
              check_sum, run_sum),
    TN_OP_ROW(TN_OP_BORROWS, "_Int8MaxPool", "input: T", "output: T",
              "T: " BYTES ", ksize: list(int), strides: list(int), padding: {'SAME', 'VALID', 'EXPLICIT'}, "
              "explicit_paddings: list(int) = []",
              check_pool, run_pool),
};

tn_status tn_register_int8_ops(tn_scope *s) {
  TN_TRY(tn_register_int8_product(s));
  return tn_op_register_all(s, ops, TN_COUNT_OF(ops));
}
