/* OnnxRecurrent: one direction of an RNN, a GRU or an LSTM over a whole sequence. The products of the inputs, with the
 * biases, come ready as `gates`: [steps, batch, gates * units], in ONNX's order of the gates.
 *
 * `weights` are [units, gates * units]. A GRU that resets its state before the product has the last gate's weights
 * apart, as `late_weights`, which are otherwise [units, 0]. `extra` holds an LSTM's peepholes, or the bias of a GRU
 * that resets after the product; else it is empty. */
#include "ops/math/loops.h"
#include "ops/nn/product.h"
#include "ops/onnx/ops.h"
#include <math.h>
#include <strings.h>

enum { GATES, WEIGHTS, LATE_WEIGHTS, EXTRA, LENGTHS, FIRST_H, FIRST_C };

/* Also the number of its activations, less one. */
typedef enum cell_kind { RNN, GRU, LSTM } cell_kind;

static float affine(float x, float alpha, float beta) { return alpha * x + beta; }
static float scaled_tanh(float x, float alpha, float beta) { return alpha * tanhf(beta * x); }
static float bounded(float x, float low, float high) { return x < low ? low : TN_MIN(high, x); }
static float hard_sigmoid(float x, float alpha, float beta) { return bounded(alpha * x + beta, 0, 1); }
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

/* Either one of the vector loops, or a function with `parameters` of alpha and beta. */
typedef struct activation {
  const char *name;
  float (*function)(float x, float alpha, float beta);
  int parameters;
  float alpha, beta;
  tn_operation operation;
} activation;

static const activation activations[] = {
    {"Sigmoid", .operation = TN_SIGMOID},
    {"Tanh", .operation = TN_TANH},
    {"Relu", .operation = TN_RELU},
    {"Softsign", .operation = TN_SOFTSIGN},
    {"Softplus", .operation = TN_SOFTPLUS},
    {"Affine", affine, .parameters = 2, .alpha = 1, .beta = 0},
    {"ScaledTanh", scaled_tanh, .parameters = 2, .alpha = 1, .beta = 1},
    {"HardSigmoid", hard_sigmoid, .parameters = 2, .alpha = .2f, .beta = .5f},
    {"LeakyRelu", leaky_relu, .parameters = 1, .alpha = .01f, .beta = 0},
    {"ThresholdedRelu", thresholded_relu, .parameters = 1, .alpha = 1, .beta = 0},
    {"Elu", elu, .parameters = 1, .alpha = 1, .beta = 0},
};

typedef struct cell {
  cell_kind kind;
  bool is_reversed, couples_gates;
  float clip;
  activation activations[3];
  const tn_loop *loops;
  size_t units;
  tn_product products[2]; /* with the weights, and the late weights */
} cell;

static float next_parameter(const tn_call *call, const char *name, size_t *used, float otherwise) {
  const tn_attr *values = tn_call_attr(call, name);
  return *used < values->count ? (float)values->as.reals[(*used)++] : otherwise;
}

/* The lists may hold more than one direction's activations, of which this op takes the last. Each takes the next alpha
 * and beta if it has any. */
static tn_status read_activations(tn_call *call, cell *c) {
  const tn_attr *names = tn_call_attr(call, "activations");
  size_t count = (size_t)c->kind + 1, alphas = 0, betas = 0;
  TN_REQUIRE(call, names->count % count == 0, "there are %zu activations, but a direction takes %zu", names->count,
             count);
  for (size_t i = 0; i < count; i++) c->activations[i] = activations[i || c->kind == RNN];
  for (size_t i = 0; i < names->count; i++) {
    tn_string name = names->as.strings[i];
    const activation *found = NULL;
    for (const activation *known = activations; known < activations + TN_COUNT_OF(activations); known++)
      if (name.length == strlen(known->name) && !strncasecmp(name.bytes, known->name, name.length)) found = known;
    TN_REQUIRE(call, found, "there is no activation '%.*s'", (int)TN_MIN(name.length, 40), name.bytes);
    activation *chosen = &c->activations[i % count];
    *chosen = *found;
    if (found->parameters > 0) chosen->alpha = next_parameter(call, "activation_alpha", &alphas, found->alpha);
    if (found->parameters > 1) chosen->beta = next_parameter(call, "activation_beta", &betas, found->beta);
  }
  return TN_OK;
}

static tn_status plan_products(tn_call *call, cell *c, int64_t batch, int64_t units) {
  static const int64_t gate_counts[] = {[RNN] = 1, [GRU] = 3, [LSTM] = 4};
  bool has_extra = tn_input_size(call, EXTRA);
  int64_t width, late = c->kind == GRU && !has_extra ? units : 0;
  int64_t extra_gates = c->kind == LSTM && has_extra ? 3 : c->kind == GRU && has_extra;
  TN_TRY(tn_dims_multiply(call, units, gate_counts[c->kind], &width));
  TN_TRY(tn_require_shape(call, GATES, TN_SHAPE(TN_UNKNOWN, batch, width)));
  TN_TRY(tn_require_shape(call, WEIGHTS, TN_SHAPE(units, width - late)));
  TN_TRY(tn_require_shape(call, LATE_WEIGHTS, TN_SHAPE(units, late)));
  TN_TRY(tn_require_shape(call, EXTRA, TN_SHAPE(extra_gates * units)));
  c->units = (size_t)units;
  for (size_t i = 0; i < 2; i++) {
    c->products[i] =
        tn_product_of_matrices(TN_FLOAT32, (size_t)batch, c->units, (size_t)(i ? late : width - late), false);
    TN_TRY(tn_product_plan(call, &c->products[i], (size_t)tn_call_options(call)->threads));
  }
  return TN_OK;
}

static tn_status check_recurrent(tn_call *call) {
  cell *c = tn_call_params(call, sizeof *c);
  if (!c) return tn_call_status(call);
  c->kind = (cell_kind)tn_call_choice(call, "cell");
  c->is_reversed = tn_call_bool(call, "reverse");
  c->couples_gates = tn_call_bool(call, "input_forget");
  c->clip = (float)tn_call_float(call, "clip");
  c->loops = TN_SIMD_PICK(call->scope->context, tn_math_loops)->operations;
  TN_REQUIRE(call, c->clip >= 0, "clip is %g, but must not be negative", c->clip);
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
  cell *c = call->params;
  TN_TRY(tn_product_prepare(call, &c->products[0], WEIGHTS));
  return tn_product_prepare(call, &c->products[1], LATE_WEIGHTS);
}

static void compute(const cell *c, tn_operation operation, size_t gates, float *to, const float *a, const float *b) {
  c->loops[operation](gates * c->units, to, a, b, NULL, 0);
}

static void activate(const cell *c, size_t which, size_t gates, float *to, const float *from) {
  const activation *f = &c->activations[which];
  if (!f->function) compute(c, f->operation, gates, to, from, NULL);
  for (size_t i = 0; f->function && i < gates * c->units; i++) to[i] = f->function(from[i], f->alpha, f->beta);
}

static void open_gates(const cell *c, size_t which, size_t gates, float *sums) {
  for (size_t i = 0; c->clip > 0 && i < gates * c->units; i++) sums[i] = bounded(sums[i], -c->clip, c->clip);
  activate(c, which, gates, sums, sums);
}

/* One sequence of the batch, at one step. */
typedef struct row {
  const float *given, *extra;
  float *sums, *late_sums; /* the products of the state with the weights */
  float *h, *c, *spare;
} row;

static void step_rnn(const cell *c, const row *r) {
  compute(c, TN_ADD, 1, r->h, r->sums, r->given);
  open_gates(c, 0, 1, r->h);
}

static void peep(const cell *c, const row *r, size_t gate) {
  compute(c, TN_MULTIPLY, 1, r->spare, r->extra + gate * c->units, r->c);
  compute(c, TN_ADD, 1, r->sums + gate * c->units, r->sums + gate * c->units, r->spare);
  open_gates(c, 0, 1, r->sums + gate * c->units);
}

static void step_lstm(const cell *c, const row *r) {
  float *input = r->sums, *output = input + c->units, *forget = output + c->units, *candidate = forget + c->units;
  compute(c, TN_ADD, 4, r->sums, r->sums, r->given);
  if (r->extra) {
    peep(c, r, 0);
    peep(c, r, 2);
  } else {
    open_gates(c, 0, 3, r->sums);
  }
  for (size_t i = 0; c->couples_gates && i < c->units; i++) forget[i] = 1 - input[i];
  open_gates(c, 1, 1, candidate);
  compute(c, TN_MULTIPLY, 1, candidate, candidate, input);
  compute(c, TN_MULTIPLY, 1, r->c, r->c, forget);
  compute(c, TN_ADD, 1, r->c, r->c, candidate);
  if (r->extra) peep(c, r, 1);
  activate(c, 2, 1, r->spare, r->c);
  compute(c, TN_MULTIPLY, 1, r->h, r->spare, output);
}

static void reset_gru(const cell *c, const row *r) {
  compute(c, TN_ADD, 2, r->sums, r->sums, r->given);
  open_gates(c, 0, 2, r->sums);
  if (r->extra) compute(c, TN_ADD, 1, r->late_sums, r->sums + 2 * c->units, r->extra);
  compute(c, TN_MULTIPLY, 1, r->extra ? r->late_sums : r->spare, r->extra ? r->late_sums : r->h, r->sums + c->units);
}

static void update_gru(const cell *c, const row *r) {
  float *candidate = r->late_sums;
  compute(c, TN_ADD, 1, candidate, candidate, r->given + 2 * c->units);
  open_gates(c, 1, 1, candidate);
  compute(c, TN_SUBTRACT, 1, r->h, r->h, candidate);
  compute(c, TN_MULTIPLY, 1, r->h, r->h, r->sums);
  compute(c, TN_ADD, 1, r->h, r->h, candidate);
}

typedef struct job {
  const tn_call *call;
  const cell *cell;
  const int32_t *lengths;
  size_t batch, width;
  row first; /* of sequence 0, at step 0 */
  void *scratch;
} job;

/* Applies part of a step to the sequences that have not ended, and copies their states to `y` if that is given. */
static void for_rows(const job *work, size_t step, void (*apply)(const cell *, const row *), float *y) {
  const cell *c = work->cell;
  for (size_t i = 0; i < work->batch; i++) {
    size_t length = (size_t)work->lengths[i], start = i * c->units;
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
    apply(c, &r);
    if (y) memcpy(y + place * c->units, r.h, c->units * sizeof *y);
  }
}

static void multiply(const job *work, size_t which, const float *state, float *sums) {
  tn_product_data data = {.input = state, .weights = work->call->inputs[WEIGHTS + which]->data, .output = sums};
  tn_product_run(work->call, &work->cell->products[which], &data, work->scratch);
}

static void run_step(const job *work, size_t step) {
  static void (*const last_parts[])(const cell *,
                                    const row *) = {[RNN] = step_rnn, [GRU] = update_gru, [LSTM] = step_lstm};
  const row *first = &work->first;
  multiply(work, 0, first->h, first->sums);
  if (work->cell->kind == GRU) for_rows(work, step, reset_gru, NULL);
  if (work->cell->kind == GRU && !first->extra) multiply(work, 1, first->spare, first->late_sums);
  for_rows(work, step, last_parts[work->cell->kind], work->call->outputs[0]->data);
}

/* As in ONNX Runtime, an empty sequence ends in a state of zeros. Stores the length of the longest. */
static tn_status start_outputs(tn_call *call, const job *work, size_t *longest) {
  int64_t steps = call->inputs[GATES]->shape.dims[0];
  size_t bytes = work->cell->units * sizeof(float);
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
  const cell *c = call->params;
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
