/* The op _Attention. Its products are the kernels of all products, and its edits the loops of the ops that they were.
 */
#include "ops/nn/attention.h"
#include "ops/math/shared.h"
#include "ops/nn/kernels.h"
#include "ops/nn/ops.h"
#include <math.h>

enum {
  MOST_ROWS = 4 * TN_ROW_MULTIPLE,
  NEAR_SCORES = 6 * 1024,  /* that stay in the first cache */
  THREAD_WORK = 128 * 1024 /* multiply-adds that repay waking a thread */
};

typedef struct planned_edit {
  tn_edit given;
  tn_loop loop;
  size_t arity, first_input;
} planned_edit;

typedef struct attention {
  const tn_nn_kernels *kernels;
  tn_gather_loop gather;
  tn_softmax_loop softmax;
  tn_view views[TN_ATTENTION_INPUTS], output;
  planned_edit edits[TN_MOST_EDITS];
  size_t edit_count;
  float scales[TN_FIRST_OPERAND];
  size_t heads, queries, keys, depth, width; /* `heads` counts all the matrices of the batch */
  size_t tile_rows, tiles;                   /* of one head */
  bool in_place[TN_FIRST_OPERAND];           /* or else it is gathered */
  /* A thread's scratch memory holds the gathered operands, and then the scores. In floats: */
  size_t starts[TN_FIRST_OPERAND + 1], scratch_size;
} attention;

/* Where a thread's packed keys and values are from. Tiles share them, and so may neighbouring heads. */
typedef struct packed {
  _Alignas(TN_ALIGNMENT) const float *from[TN_FIRST_OPERAND];
} packed;

typedef struct job {
  const tn_call *call;
  float *scratch;
  packed *packed;
} job;

/* Some rows of one head. */
typedef struct tile {
  size_t head, first_row, rows;
  float *scores;
} tile;

static size_t place_of(const tn_view *view, size_t head, size_t row) {
  size_t place = (size_t)view->start + row * (size_t)view->axes[TN_VIEW_ROWS].step;
  for (const tn_stride *axis = view->axes + TN_VIEW_BATCH; head; head /= (size_t)axis++->count)
    place += head % (size_t)axis->count * (size_t)axis->step;
  return place;
}

static const void *input_at(const tn_call *call, size_t input, size_t head, size_t row) {
  const attention *a = call->params;
  const tn_tensor *tensor = call->inputs[input];
  return (const char *)tensor->data + place_of(&a->views[input], head, row) * tn_dtype_sizes[tensor->dtype];
}

static size_t panel_width(const attention *a) { return a->kernels->panel_vectors * a->kernels->lanes; }

static void pack_panels(const attention *a, size_t input, const float *from, float *to) {
  tn_stride rows = a->views[input].axes[TN_VIEW_ROWS], columns = a->views[input].axes[TN_VIEW_COLUMNS];
  for (int64_t first = 0, width = (int64_t)panel_width(a); first < columns.count; first += width)
    a->gather(to + first * rows.count, from + first * columns.step, rows,
              (tn_stride){TN_MIN(width, columns.count - first), columns.step}, a->scales[input]);
}

/* Fills the block with rows that lie `step` apart, times the keys or the values. */
static void multiply(const attention *a, const float *left, size_t step, size_t input, const float *right,
                     tn_block block) {
  static const tn_epilogue none;
  const tn_stride *axes = a->views[input].axes;
  size_t depth = (size_t)axes[TN_VIEW_ROWS].count, columns = (size_t)axes[TN_VIEW_COLUMNS].count;
  block.epilogue = &none;
  if (a->in_place[input] && input == TN_VALUES) {
    block.channels = columns;
    a->kernels->rows(
        &block,
        &(tn_rows){.input = left, .weights = right, .depth = depth, .weight_stride = (size_t)axes[TN_VIEW_ROWS].step});
    return;
  }
  const float *corners[MOST_ROWS + TN_SPARE_CORNERS];
  for (size_t row = 0; row < block.pixels + TN_SPARE_CORNERS; row++)
    corners[row] = left + TN_MIN(row, block.pixels - 1) * step;
  bool has_dots = a->in_place[input];
  tn_sums sums = {.block = block,
                  .corners = corners,
                  .run_rows = 1,
                  .run_columns = 1,
                  .run_length = depth,
                  .weight_stride = has_dots ? (size_t)axes[TN_VIEW_COLUMNS].step : depth};
  for (size_t first = 0, width = has_dots ? TN_DOT_CHANNELS : panel_width(a); first < columns; first += width) {
    sums.block.first_channel = first;
    sums.block.channels = TN_MIN(width, columns - first);
    sums.weights = right + first * sums.weight_stride;
    (has_dots ? a->kernels->dots : a->kernels->panel)(&sums);
  }
}

static void apply_operation(const tn_call *call, const planned_edit *edit, const tile *at) {
  const attention *a = call->params;
  const char *operands[3] = {0};
  size_t steps[3] = {0}; /* from row to row, in bytes */
  unsigned repeats = 0;
  bool is_one_run = true;
  for (size_t i = 0, input = edit->first_input; i < edit->arity; i++) {
    if (i == (size_t)edit->given.side) continue;
    const tn_stride *axes = a->views[input].axes;
    operands[i] = input_at(call, input, at->head, at->first_row);
    steps[i] = (size_t)axes[TN_VIEW_ROWS].step * tn_dtype_sizes[call->inputs[input++]->dtype];
    repeats |= (unsigned)!axes[TN_VIEW_COLUMNS].step << i;
    is_one_run &= axes[TN_VIEW_ROWS].step == axes[TN_VIEW_COLUMNS].step * (int64_t)a->keys;
  }
  size_t runs = is_one_run ? 1 : at->rows, length = at->rows / runs * a->keys;
  for (size_t run = 0; run < runs; run++) {
    float *scores = at->scores + run * length;
    const void *given[3] = {0};
    for (size_t i = 0; i < edit->arity; i++)
      given[i] = operands[i] ? operands[i] + run * steps[i] : (const char *)scores;
    edit->loop(length, scores, given[0], given[1], given[2], repeats);
  }
}

static void edit_scores(const tn_call *call, const tile *at) {
  const attention *a = call->params;
  for (const planned_edit *edit = a->edits; edit < a->edits + a->edit_count; edit++) {
    if (edit->loop) {
      apply_operation(call, edit, at);
    } else if (edit->given.operation == TN_EDIT_SOFTMAX) {
      a->softmax(at->rows, a->keys, false, at->scores, at->scores);
    } else {
      for (float *row = at->scores; row < at->scores + at->rows * a->keys; row += a->keys)
        if (isnan(*row)) memset(row, 0, a->keys * sizeof *row);
    }
  }
}

static void run_tiles(size_t begin, size_t end, size_t thread, void *user) {
  const tn_call *call = ((const job *)user)->call;
  const attention *a = call->params;
  float *scratch = ((const job *)user)->scratch + thread * a->scratch_size;
  const float **packed_from = ((const job *)user)->packed[thread].from;
  for (size_t index = begin; index < end; index++) {
    tile at = {.head = index / a->tiles,
               .first_row = index % a->tiles * a->tile_rows,
               .scores = scratch + a->starts[TN_FIRST_OPERAND]};
    at.rows = TN_MIN(a->tile_rows, a->queries - at.first_row);
    const float *operands[TN_FIRST_OPERAND];
    for (size_t input = 0; input < TN_FIRST_OPERAND; input++) {
      const float *from = input_at(call, input, at.head, input == TN_QUERIES ? at.first_row : 0);
      float *to = scratch + a->starts[input];
      operands[input] = a->in_place[input] ? from : to;
      if (a->in_place[input]) continue;
      const tn_stride *axes = a->views[input].axes;
      if (input == TN_QUERIES)
        a->gather(to, from, (tn_stride){(int64_t)at.rows, axes[TN_VIEW_ROWS].step}, axes[TN_VIEW_COLUMNS],
                  a->scales[input]);
      else if (from != packed_from[input])
        pack_panels(a, input, from, to);
      packed_from[input] = from;
    }
    size_t query_step = a->in_place[TN_QUERIES] ? (size_t)a->views[TN_QUERIES].axes[TN_VIEW_ROWS].step
                                                : tn_round_up(a->depth, a->kernels->lanes);
    multiply(a, operands[TN_QUERIES], query_step, TN_KEYS, operands[TN_KEYS],
             (tn_block){.output = at.scores, .stride = a->keys, .pixels = at.rows});
    edit_scores(call, &at);
    float *output = (float *)call->outputs[0]->data + place_of(&a->output, at.head, at.first_row);
    multiply(a, at.scores, a->keys, TN_VALUES, operands[TN_VALUES],
             (tn_block){.output = output, .stride = (size_t)a->output.axes[TN_VIEW_ROWS].step, .pixels = at.rows});
  }
}

static tn_status run_attention(tn_call *call) {
  const attention *a = call->params;
  size_t threads = (size_t)call->scope->context->options.threads;
  job work = {call, tn_call_memory(call, threads, a->scratch_size * sizeof(float)), NULL};
  if (!work.scratch || !(work.packed = tn_call_memory(call, threads, sizeof(packed)))) return tn_call_status(call);
  memset(work.packed, 0, threads * sizeof(packed));
  /* With few rows, fetching a key takes longer than using it. */
  size_t tile_work = TN_MAX(a->tile_rows, TN_FEW_ROWS + 1) * a->keys * (a->depth + a->width);
  tn_call_parallel(call, a->heads * a->tiles, THREAD_WORK / tile_work + 1, run_tiles, &work);
  return TN_OK;
}

static void read_views(const tn_call *call, attention *a, tn_shape shape) {
  const int64_t *views = tn_call_attr(call, "views")->as.integers;
  memcpy(a->views, views, call->input_count * sizeof(tn_view));
  memcpy(&a->output, views + call->input_count * TN_VIEW_FIELDS, sizeof(tn_view));
  a->queries = (size_t)a->output.axes[TN_VIEW_ROWS].count;
  a->width = (size_t)a->output.axes[TN_VIEW_COLUMNS].count;
  a->depth = (size_t)a->views[TN_KEYS].axes[TN_VIEW_ROWS].count;
  a->keys = (size_t)a->views[TN_KEYS].axes[TN_VIEW_COLUMNS].count;
  a->heads = (size_t)tn_dims_product(shape, 0, shape.rank) / a->queries / a->width;
}

static void read_edits(const tn_call *call, attention *a) {
  const tn_attr *edits = tn_call_attr(call, "edits");
  a->edit_count = edits->count / TN_EDIT_FIELDS;
  for (size_t i = 0, input = TN_FIRST_OPERAND; i < a->edit_count; i++) {
    planned_edit *edit = &a->edits[i];
    memcpy(&edit->given, edits->as.integers + i * TN_EDIT_FIELDS, sizeof(tn_edit));
    if (edit->given.operation < 0) continue;
    edit->loop = TN_SIMD_PICK(call->scope->context, tn_math_loops)->operations[edit->given.operation];
    edit->arity = tn_operation_arity((tn_operation)edit->given.operation);
    edit->first_input = input;
    input += edit->arity - 1;
  }
}

static bool is_together(tn_stride axis) { return axis.count == 1 || axis.step == 1; }

static bool plan_scratch(attention *a) {
  size_t lanes = a->kernels->lanes, rows = TN_MIN(NEAR_SCORES / a->keys, MOST_ROWS);
  a->tile_rows = TN_MIN(TN_MAX(rows - rows % TN_ROW_MULTIPLE, TN_ROW_MULTIPLE), a->queries);
  a->tiles = tn_nn_divide_up(a->queries, a->tile_rows);
  bool is_few = a->queries <= TN_FEW_ROWS;
  a->in_place[TN_QUERIES] = is_together(a->views[TN_QUERIES].axes[TN_VIEW_COLUMNS]);
  a->in_place[TN_KEYS] = is_few && is_together(a->views[TN_KEYS].axes[TN_VIEW_ROWS]);
  a->in_place[TN_VALUES] = is_few && is_together(a->views[TN_VALUES].axes[TN_VIEW_COLUMNS]);
  const size_t heights[] = {a->tile_rows, a->depth, a->keys, a->tile_rows},
               widths[] = {a->depth, a->keys, a->width, a->keys};
  for (size_t i = 0; i <= TN_FIRST_OPERAND; i++) {
    size_t size = 0;
    a->starts[i] = a->scratch_size;
    if (i < TN_FIRST_OPERAND) a->in_place[i] &= a->scales[i] == 1;
    if (i < TN_FIRST_OPERAND && a->in_place[i]) continue;
    if (!tn_size_multiply(heights[i], tn_round_up(widths[i], lanes), &size) || size > SIZE_MAX / 1024) return false;
    a->scratch_size += tn_round_up(size, TN_ALIGNMENT / sizeof(float));
  }
  return true;
}

static tn_status check_attention(tn_call *call) {
  const tn_context *context = call->scope->context;
  attention *a = tn_call_params(call, sizeof *a);
  if (!a) return tn_call_status(call);
  tn_shape shape = tn_call_attr(call, "output_shape")->as.shape;
  a->kernels = tn_nn_kernels_of(call);
  a->gather = *TN_SIMD_PICK(context, tn_attention_gather);
  a->softmax = TN_SIMD_PICK(context, tn_math_folds)->softmax;
  a->scales[TN_QUERIES] = (float)tn_call_float(call, "query_scale");
  a->scales[TN_KEYS] = (float)tn_call_float(call, "key_scale");
  a->scales[TN_VALUES] = 1;
  read_views(call, a, shape);
  read_edits(call, a);
  if (!plan_scratch(a))
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the keys or the values of one head are too large");
  return tn_call_set_shape(call, 0, shape);
}

tn_status tn_register_attention_op(tn_scope *s) {
  static const tn_op_def row = TN_OP_ROW(
      TN_OP_BORROWS, "_Attention", "inputs: Tin", "output: float32",
      "Tin: list(type), views: list(int), edits: list(int), output_shape: shape, query_scale: float, key_scale: float",
      check_attention, run_attention);
  return tn_op_register_all(s, &row, 1);
}
