/* OnnxRecurrent: one direction of an RNN, a GRU or an LSTM over a whole sequence. The products of the inputs, with the
 * biases, come ready as `gates`: [steps, batch, gates * units], in ONNX's order of the gates.
 *
 * `weights` are [units, gates * units]. A GRU that resets its state before the product has the last gate's weights
 * apart, as `late_weights`, which are otherwise [units, 0]. `extra` holds an LSTM's peepholes, or the bias of a GRU
 * that resets after the product; else it is empty. */
#include "ops/layers/cell.h"
#include "ops/nn/product.h"
#include "ops/onnx/ops.h"
#include <math.h>
#include <strings.h>

enum { GATES, WEIGHTS, LATE_WEIGHTS, EXTRA, LENGTHS, FIRST_H, FIRST_C };

/* Also the number of its activations, less one. */
typedef enum cell_kind { RNN, GRU, LSTM } cell_kind;

static float affine(float x, float alpha, float beta) { return alpha * x + beta; }
static float scaled_tanh(float x, float alpha, float beta) { return alpha * tanhf(beta * x); }
static float hard_sigmoid(float x, float alpha, float beta) {
  float y = affine(x, alpha, beta);
  return y < 0 ? 0 : TN_MIN(1, y);
}
static float leaky_relu(float x, float alpha, float beta) {
  (void)beta;
  return x < 0 ? alpha * x : x;
}
static float thresholded_relu(float x, float alpha, float beta) {
  (void)beta;
  return x > alpha ? x : 0;
}
static float elu(float x, float alpha, float beta) {
  (void)beta;
  return x < 0 ? alpha * expm1f(x) : x;
}

static const struct activation {
  const char *name;
  int parameters; /* how many of alpha and beta it takes */
  tn_cell_activation usual;
} activations[] = {
    {"Sigmoid", 0, {.operation = TN_SIGMOID}},
    {"Tanh", 0, {.operation = TN_TANH}},
    {"Relu", 0, {.operation = TN_RELU}},
    {"Softsign", 0, {.operation = TN_SOFTSIGN}},
    {"Softplus", 0, {.operation = TN_SOFTPLUS}},
    {"Affine", 2, {.function = affine, .alpha = 1}},
    {"ScaledTanh", 2, {.function = scaled_tanh, .alpha = 1, .beta = 1}},
    {"HardSigmoid", 2, {.function = hard_sigmoid, .alpha = .2f, .beta = .5f}},
    {"LeakyRelu", 1, {.function = leaky_relu, .alpha = .01f}},
    {"ThresholdedRelu", 1, {.function = thresholded_relu, .alpha = 1}},
    {"Elu", 1, {.function = elu, .alpha = 1}},
};

typedef struct layer {
  cell_kind kind;
  bool is_reversed;
  tn_cell cell;
  tn_product products[2]; /* with the weights, and the late weights */
} layer;

static float next_parameter(const tn_call *call, const char *name, size_t *used, float otherwise) {
  const tn_attr *values = tn_call_attr(call, name);
  return *used < values->count ? (float)values->as.reals[(*used)++] : otherwise;
}

/* The lists may hold more than one direction's activations, of which this op takes the last. Each takes the next alpha
 * and beta if it has any. */
static tn_status read_activations(tn_call *call, layer *c) {
  const tn_attr *names = tn_call_attr(call, "activations");
  size_t count = (size_t)c->kind + 1, alphas = 0, betas = 0;
  TN_REQUIRE(call, names->count % count == 0, "there are %zu activations, but a direction takes %zu", names->count,
             count);
  if (c->kind == RNN) c->cell.activations[0].operation = TN_TANH;
  for (size_t i = 0; i < names->count; i++) {
    tn_string name = names->as.strings[i];
    const struct activation *found = NULL;
    for (const struct activation *known = activations; known < activations + TN_COUNT_OF(activations); known++)
      if (name.length == strlen(known->name) && !strncasecmp(name.bytes, known->name, name.length)) found = known;
    TN_REQUIRE(call, found, "there is no activation '%.*s'", (int)TN_MIN(name.length, 40), name.bytes);
    tn_cell_activation *chosen = &c->cell.activations[i % count];
    *chosen = found->usual;
    if (found->parameters > 0) chosen->alpha = next_parameter(call, "activation_alpha", &alphas, chosen->alpha);
    if (found->parameters > 1) chosen->beta = next_parameter(call, "activation_beta", &betas, chosen->beta);
  }
  return TN_OK;
}

static tn_status plan_products(tn_call *call, layer *c, int64_t batch, int64_t units) {
  static const int64_t gate_counts[] = {[RNN] = 1, [GRU] = 3, [LSTM] = 4};
  bool has_extra = tn_input_size(call, EXTRA);
  int64_t width, late = c->kind == GRU && !has_extra ? units : 0;
  int64_t extra_gates = c->kind == LSTM && has_extra ? 3 : c->kind == GRU && has_extra;
  TN_TRY(tn_dims_multiply(call, units, gate_counts[c->kind], &width));
  TN_TRY(tn_require_shape(call, GATES, TN_SHAPE(TN_UNKNOWN, batch, width)));
  TN_TRY(tn_require_shape(call, WEIGHTS, TN_SHAPE(units, width - late)));
  TN_TRY(tn_require_shape(call, LATE_WEIGHTS, TN_SHAPE(units, late)));
  TN_TRY(tn_require_shape(call, EXTRA, TN_SHAPE(extra_gates * units)));
  c->cell.units = (size_t)units;
  for (size_t i = 0; i < 2; i++) {
    c->products[i] =
        tn_product_of_matrices(TN_FLOAT32, (size_t)batch, c->cell.units, (size_t)(i ? late : width - late), false);
    TN_TRY(tn_product_plan(call, &c->products[i], (size_t)tn_call_options(call)->threads));
  }
  return TN_OK;
}

static tn_status check_recurrent(tn_call *call) {
  layer *c = tn_call_params(call, sizeof *c);
  if (!c) return tn_call_status(call);
  c->kind = (cell_kind)tn_call_choice(call, "cell");
  c->is_reversed = tn_call_bool(call, "reverse");
  c->cell = tn_cell_of(call->scope->context, 0);
  c->cell.couples_gates = tn_call_bool(call, "input_forget");
  c->cell.sum_clip = (float)tn_call_float(call, "clip");
  TN_REQUIRE(call, c->cell.sum_clip >= 0, "clip is %g, but must not be negative", c->cell.sum_clip);
  TN_TRY(read_activations(call, c));
  TN_TRY(tn_require_rank(call, GATES, 3));
  TN_TRY(tn_require_rank(call, WEIGHTS, 2));
  tn_shape gates = tn_input_shape(call, GATES);
  int64_t batch = tn_shape_dim(gates, 1), units = tn_shape_dim(tn_input_shape(call, WEIGHTS), 0);
  TN_TRY(tn_require_shape(call, LENGTHS, TN_SHAPE(batch)));
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(gates, 0), batch, units)));
  for (size_t i = 0; i < 2; i++) {
    TN_TRY(tn_require_shape(call, FIRST_H + i, TN_SHAPE(batch, units)));
    TN_TRY(tn_call_set_shape(call, 1 + i, TN_SHAPE(batch, units)));
  }
  return batch < 0 || units < 0 || !tn_shape_is_known(tn_input_shape(call, EXTRA))
             ? TN_OK
             : plan_products(call, c, batch, units);
}

static tn_status prepare_recurrent(tn_call *call) {
  layer *c = call->params;
  TN_TRY(tn_product_prepare(call, &c->products[0], WEIGHTS));
  return tn_product_prepare(call, &c->products[1], LATE_WEIGHTS);
}

/* One sequence of the batch, at one step. */
typedef struct row {
  const float *given, *extra;
  float *sums, *late_sums; /* the products of the state with the weights */
  float *h, *c, *spare;
} row;

static void add_given(const tn_cell *c, const row *r, size_t gates) {
  c->loops[TN_ADD](gates * c->units, r->sums, r->sums, r->given, NULL, 0);
}

static void step_rnn(const tn_cell *c, const row *r) {
  add_given(c, r, 1);
  tn_cell_open(c, r->h, r->sums);
}

static void step_lstm(const tn_cell *c, const row *r) {
  add_given(c, r, TN_CELL_GATES);
  tn_lstm_row lstm = {.previous = r->c, .state = r->c, .activated_state = r->spare, .h = r->h};
  for (size_t i = 0; i < TN_CELL_GATES; i++) lstm.gates[i] = lstm.sums[i] = r->sums + i * c->units;
  for (size_t i = 0; r->extra && i < TN_COUNT_OF(lstm.peepholes); i++) lstm.peepholes[i] = r->extra + i * c->units;
  tn_cell_finish_lstm(c, &lstm);
}

static void reset_gru(const tn_cell *c, const row *r) {
  float *reset = r->sums + c->units;
  add_given(c, r, 2);
  tn_cell_open(c, r->sums, r->sums);
  tn_cell_open(c, reset, reset);
  if (r->extra) tn_cell_compute(c, TN_ADD, r->late_sums, r->sums + 2 * c->units, r->extra);
  tn_cell_compute(c, TN_MULTIPLY, r->extra ? r->late_sums : r->spare, r->extra ? r->late_sums : r->h, reset);
}

static void update_gru(const tn_cell *c, const row *r) {
  tn_cell_compute(c, TN_ADD, r->late_sums, r->late_sums, r->given + 2 * c->units);
  tn_cell_finish_gru(c, r->h, r->h, r->sums, r->late_sums, r->late_sums);
}

typedef struct job {
  const tn_call *call;
  const layer *layer;
  const int32_t *lengths;
  size_t batch, width;
  row first; /* of sequence 0, at step 0 */
  void *scratch;
} job;

/* Applies part of a step to the sequences that have not ended, and copies their states to `y` if that is given. */
static void for_rows(const job *work, size_t step, void (*apply)(const tn_cell *, const row *), float *y) {
  const layer *c = work->layer;
  for (size_t i = 0; i < work->batch; i++) {
    size_t length = (size_t)work->lengths[i], units = c->cell.units, start = i * units;
    if (step >= length) continue;
    size_t place = (c->is_reversed ? length - 1 - step : step) * work->batch + i;
    const row *first = &work->first;
    row r = {first->given + place * work->width,
             first->extra,
             first->sums + i * c->products[0].outputs,
             first->late_sums + start,
             first->h + start,
             first->c + start,
             first->spare + start};
    apply(&c->cell, &r);
    if (y) memcpy(y + place * units, r.h, units * sizeof *y);
  }
}

static void multiply(const job *work, size_t which, const float *state, float *sums) {
  tn_product_data data = {.input = state, .weights = work->call->inputs[WEIGHTS + which]->data, .output = sums};
  tn_product_run(work->call, &work->layer->products[which], &data, work->scratch);
}

static void run_step(const job *work, size_t step) {
  static void (*const last_parts[])(const tn_cell *,
                                    const row *) = {[RNN] = step_rnn, [GRU] = update_gru, [LSTM] = step_lstm};
  const row *first = &work->first;
  multiply(work, 0, first->h, first->sums);
  if (work->layer->kind == GRU) for_rows(work, step, reset_gru, NULL);
  if (work->layer->kind == GRU && !first->extra) multiply(work, 1, first->spare, first->late_sums);
  for_rows(work, step, last_parts[work->layer->kind], work->call->outputs[0]->data);
}

/* As in ONNX Runtime, an empty sequence ends in a state of zeros. Stores the length of the longest. */
static tn_status start_outputs(tn_call *call, const job *work, size_t *longest) {
  int64_t steps = call->inputs[GATES]->shape.dims[0];
  size_t bytes = work->layer->cell.units * sizeof(float);
  bool are_whole = true;
  for (size_t i = 0; i < 2; i++)
    memcpy(call->outputs[1 + i]->data, tn_input_data(call, FIRST_H + i), work->batch * bytes);
  for (size_t i = 0; i < work->batch; i++) {
    int32_t length = work->lengths[i];
    TN_REQUIRE(call, length >= 0 && length <= steps, "a sequence has length %d, but there are %" PRId64 " steps",
               length, steps);
    *longest = TN_MAX(*longest, (size_t)length);
    are_whole &= length == steps;
    for (size_t state = 1; !length && state < 3; state++)
      memset((char *)call->outputs[state]->data + i * bytes, 0, bytes);
  }
  if (!are_whole) memset(call->outputs[0]->data, 0, tn_tensor_bytes(call->outputs[0]));
  return TN_OK;
}

static tn_status run_recurrent(tn_call *call) {
  const layer *c = call->params;
  const int64_t *dims = call->inputs[GATES]->shape.dims;
  size_t state_size = call->outputs[1]->count, longest = 0;
  if (!state_size) return TN_OK;
  job work = {call, c, tn_input_data(call, LENGTHS), (size_t)dims[1], .width = (size_t)dims[2]};
  size_t scratch_bytes = TN_MAX(tn_product_scratch_bytes(&c->products[0]), tn_product_scratch_bytes(&c->products[1]));
  float *floats = tn_call_memory(call, state_size, 6 * sizeof *floats);
  if (!floats || !(work.scratch = tn_call_memory(call, scratch_bytes, 1))) return tn_call_status(call);
  work.first = (row){.given = tn_input_data(call, GATES),
                     .extra = tn_input_size(call, EXTRA) ? tn_input_data(call, EXTRA) : NULL,
                     .sums = floats,
                     .late_sums = floats + 4 * state_size,
                     .spare = memset(floats + 5 * state_size, 0, state_size * sizeof *floats),
                     .h = call->outputs[1]->data,
                     .c = call->outputs[2]->data};
  TN_TRY(start_outputs(call, &work, &longest));
  for (size_t step = 0; step < longest; step++) {
    TN_TRY(tn_call_poll(call));
    run_step(&work, step);
  }
  return TN_OK;
}

tn_status tn_register_onnx_recurrent_op(tn_scope *s) {
  static const tn_op_def op =
      TN_OP_ROW(TN_OP_BORROWS, "OnnxRecurrent",
                "gates: float32, weights: float32, late_weights: float32, extra: float32, sequence_lens: int32, "
                "initial_h: float32, "
                "initial_c: float32",
                "y: float32, h: float32, c: float32",
                "cell: {'RNN', 'GRU', 'LSTM'}, reverse: bool = false, input_forget: bool = false, clip: float = 0, "
                "activations: list(string) = [], activation_alpha: list(float) = [], activation_beta: list(float) = []",
                check_recurrent, run_recurrent, .prepare = prepare_recurrent);
  return tn_op_register_all(s, &op, 1);
}
