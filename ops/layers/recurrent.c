/* The fused LSTM and GRU cells. A step joins the input with the state, multiplies that by the weights, and then gives
 * each row of gates to the cell. */
#include "ops/layers/cell.h"
#include "ops/layers/ops.h"
#include "ops/nn/product.h"
#include "ops/nn/staging.h"
#include <string.h>

typedef struct cell {
  size_t steps, batch, inputs, units;
  tn_product gates, candidate; /* the second is a GRU's */
} cell;

/* What the steps of one run share. */
typedef struct run {
  tn_call *call;
  const cell *cell;
  tn_cell row;
  float *joined, *gates; /* [batch, inputs + units], and [batch, gates * units] */
  void *scratch;
} run;

/* Plans */

/* Requires an input of a shape whose last dimension is `*units`, and learns that if it can. */
static tn_status require_units(tn_call *call, size_t input, tn_shape shape, int64_t *units) {
  TN_TRY(tn_require_shape(call, input, shape));
  *units = TN_MAX(*units, tn_shape_dim(call->inputs[input]->shape, -1));
  return TN_OK;
}

/* Checks the weights and the bias of `gates` gates, and plans their product if all is known. */
static tn_status plan_gates(tn_call *call, size_t weights, size_t bias, int64_t gates, const int64_t sizes[3],
                            tn_product *product) {
  int64_t batch = sizes[0], inputs = sizes[1], units = sizes[2], depth, width;
  TN_TRY(tn_dims_add(call, inputs, units, &depth));
  TN_TRY(tn_dims_multiply(call, gates, units, &width));
  TN_TRY(tn_require_shape(call, weights, TN_SHAPE(depth, width)));
  TN_TRY(tn_require_shape(call, bias, TN_SHAPE(width)));
  if (batch < 0 || depth < 0) return TN_OK;
  *product = tn_product_of_matrices(TN_FLOAT32, (size_t)batch, (size_t)depth, (size_t)width, false);
  return tn_product_plan(call, product, (size_t)tn_call_options(call)->threads);
}

/* Reads the batch, the inputs and the units from input `x` and the `states` that follow it; sets all the outputs. */
static tn_status read_sizes(tn_call *call, size_t x, size_t states, int64_t sizes[3]) {
  tn_shape shape = call->inputs[x]->shape;
  TN_TRY(tn_require_rank(call, x, x ? 3 : 2));
  int64_t steps = x ? tn_shape_dim(shape, 0) : 1, batch = tn_shape_dim(shape, -2), units = TN_UNKNOWN;
  for (size_t i = 1; i <= states; i++) TN_TRY(require_units(call, x + i, TN_SHAPE(batch, units), &units));
  for (size_t i = 0; i < call->output_count; i++)
    TN_TRY(tn_call_set_shape(call, i, x ? TN_SHAPE(steps, batch, units) : TN_SHAPE(batch, units)));
  memcpy(sizes, (int64_t[]){batch, tn_shape_dim(shape, -1), units}, 3 * sizeof *sizes);
  cell *c = tn_call_params(call, sizeof *c);
  if (!c) return tn_call_status(call);
  *c = (cell){.steps = (size_t)steps, .batch = (size_t)batch, .inputs = (size_t)sizes[1], .units = (size_t)units};
  return TN_OK;
}

/* Steps */

static tn_status start_run(tn_call *call, run *r) {
  const cell *c = call->params;
  size_t scratch = TN_MAX(tn_product_scratch_bytes(&c->gates), tn_product_scratch_bytes(&c->candidate));
  *r = (run){.call = call, .cell = c, .row = tn_cell_of(call->scope->context, c->units)};
  if (!(r->joined = tn_call_memory(call, c->batch, (c->inputs + c->units) * sizeof(float))) ||
      !(r->gates = tn_call_memory(call, c->batch, c->gates.outputs * sizeof(float))) ||
      !(r->scratch = tn_call_memory(call, scratch, 1)))
    return tn_call_status(call);
  return TN_OK;
}

/* gates = [x, state] weights + bias */
static void multiply(const run *r, const tn_product *product, const float *x, const float *state, const float *weights,
                     const float *bias) {
  const cell *c = r->cell;
  for (size_t row = 0; row < c->batch; row++) {
    float *joined = r->joined + row * (c->inputs + c->units);
    memcpy(joined, x + row * c->inputs, c->inputs * sizeof *x);
    memcpy(joined + c->inputs, state + row * c->units, c->units * sizeof *state);
  }
  tn_product_run(r->call, product, &(tn_product_data){.input = r->joined, .weights = weights, .output = r->gates},
                 r->scratch);
  for (float *row = r->gates; row < r->gates + c->batch * product->outputs; row += product->outputs)
    r->row.loops[TN_ADD](product->outputs, row, row, bias, NULL, 0);
}

/* LSTM. A block of steps has one more input in front, which is their number. */

enum { X, CS_PREV, H_PREV, W, WCI, WCF, WCO, B, LSTM_INPUTS };
enum { I, CS, F, O, CI, CO, H, LSTM_OUTPUTS };

typedef struct lstm {
  const float *in[LSTM_INPUTS];
  float *out[LSTM_OUTPUTS];
  float forget_bias;
  size_t forget_gate, candidate_gate; /* their places among the four */
} lstm;

static tn_status check_lstm(tn_call *call) {
  size_t first = call->input_count - LSTM_INPUTS;
  int64_t sizes[3];
  if (first) TN_TRY(tn_require_rank(call, 0, 0));
  TN_TRY(read_sizes(call, first + X, 2, sizes));
  for (size_t i = WCI; i <= WCO && tn_call_bool(call, "use_peephole"); i++)
    TN_TRY(tn_require_shape(call, first + i, TN_SHAPE(sizes[2])));
  return plan_gates(call, first + W, first + B, 4, sizes, &((cell *)call->params)->gates);
}

static tn_status prepare_lstm(tn_call *call) {
  return tn_product_prepare(call, &((cell *)call->params)->gates, call->input_count - LSTM_INPUTS + W);
}

static void finish_lstm_row(const run *r, const lstm *l, float *gates, const float *cs_prev, size_t at) {
  size_t units = r->cell->units;
  float *forget = gates + l->forget_gate * units;
  r->row.loops[TN_ADD](units, forget, forget, &l->forget_bias, NULL, 2);
  tn_lstm_row row = {.sums = {gates, gates + 3 * units, forget, gates + l->candidate_gate * units},
                     .gates = {l->out[I] + at, l->out[O] + at, l->out[F] + at, l->out[CI] + at},
                     .peepholes = {l->in[WCI], l->in[WCO], l->in[WCF]},
                     .previous = cs_prev,
                     .state = l->out[CS] + at,
                     .activated_state = l->out[CO] + at,
                     .h = l->out[H] + at};
  tn_cell_finish_lstm(&r->row, &row);
}

static tn_status run_lstm_steps(tn_call *call, const lstm *l, size_t steps) {
  run r;
  TN_TRY(start_run(call, &r));
  const cell *c = r.cell;
  r.row.state_clip = (float)tn_call_float(call, "cell_clip");
  const float *cs = l->in[CS_PREV], *h = l->in[H_PREV];
  for (size_t step = 0; step < steps; step++) {
    TN_TRY(tn_call_poll(call));
    size_t at = step * c->batch * c->units;
    multiply(&r, &c->gates, l->in[X] + step * c->batch * c->inputs, h, l->in[W], l->in[B]);
    for (size_t row = 0; row < c->batch; row++)
      finish_lstm_row(&r, l, r.gates + row * 4 * c->units, cs + row * c->units, at + row * c->units);
    cs = l->out[CS] + at;
    h = l->out[H] + at;
  }
  return TN_OK;
}

static tn_status run_lstm(tn_call *call) {
  const cell *c = call->params;
  size_t first = call->input_count - LSTM_INPUTS, count = call->outputs[0]->count;
  int64_t steps = first ? tn_tensor_integer(call->inputs[0], 0) : 1;
  TN_REQUIRE(call, steps >= 0 && (uint64_t)steps <= c->steps, "seq_len_max is %" PRId64 ", but must be from 0 to %zu",
             steps, c->steps);
  if (!count) return TN_OK;
  bool is_first_version = tn_op_attr_def(call->use->op, "forget_bias"), is_half = call->outputs[0]->dtype != TN_FLOAT32;
  lstm l = {.forget_bias = (float)tn_call_float(call, "forget_bias"),
            .forget_gate = is_first_version ? 2 : 1,
            .candidate_gate = is_first_version ? 1 : 2};
  for (size_t i = 0; i < LSTM_INPUTS; i++)
    if (!(l.in[i] = tn_stage_input(call, first + i, TN_FLOAT32, false))) return tn_call_status(call);
  if (!tn_call_bool(call, "use_peephole")) l.in[WCI] = l.in[WCF] = l.in[WCO] = NULL;
  size_t done = (size_t)steps * c->batch * c->units;
  for (size_t i = 0; i < LSTM_OUTPUTS; i++) {
    l.out[i] = is_half ? tn_call_memory(call, count, sizeof(float)) : call->outputs[i]->data;
    if (!l.out[i]) return tn_call_status(call);
    memset(l.out[i] + done, 0, (count - done) * sizeof(float));
  }
  TN_TRY(run_lstm_steps(call, &l, (size_t)steps));
  for (size_t i = 0; is_half && i < LSTM_OUTPUTS; i++)
    tn_cast_loop(call->scope->context, TN_FLOAT32, TN_FLOAT16)(count, call->outputs[i]->data, l.out[i], NULL, NULL, 0);
  return TN_OK;
}

/* GRU */

enum { GRU_X, GRU_H_PREV, W_RU, W_C, B_RU, B_C };

static tn_status check_gru(tn_call *call) {
  int64_t sizes[3];
  TN_TRY(read_sizes(call, GRU_X, 1, sizes));
  cell *c = call->params;
  TN_TRY(plan_gates(call, W_RU, B_RU, 2, sizes, &c->gates));
  return plan_gates(call, W_C, B_C, 1, sizes, &c->candidate);
}

static tn_status prepare_gru(tn_call *call) {
  cell *c = call->params;
  TN_TRY(tn_product_prepare(call, &c->gates, W_RU));
  return tn_product_prepare(call, &c->candidate, W_C);
}

static tn_status run_gru(tn_call *call) {
  size_t count = call->outputs[0]->count;
  if (!count) return TN_OK;
  run r;
  TN_TRY(start_run(call, &r));
  size_t units = r.cell->units;
  tn_tensor *const *in = call->inputs;
  const float *h_prev = in[GRU_H_PREV]->data;
  float *reset = call->outputs[0]->data, *update = call->outputs[1]->data, *candidate = call->outputs[2]->data;
  float *h = call->outputs[3]->data;
  multiply(&r, &r.cell->gates, in[GRU_X]->data, h_prev, in[W_RU]->data, in[B_RU]->data);
  for (size_t at = 0; at < count; at += units) {
    tn_cell_open(&r.row, reset + at, r.gates + 2 * at);
    tn_cell_open(&r.row, update + at, r.gates + 2 * at + units);
    tn_cell_compute(&r.row, TN_MULTIPLY, h + at, h_prev + at, reset + at);
  }
  multiply(&r, &r.cell->candidate, in[GRU_X]->data, h, in[W_C]->data, in[B_C]->data);
  for (size_t at = 0; at < count; at += units)
    tn_cell_finish_gru(&r.row, h + at, h_prev + at, update + at, candidate + at, r.gates + at);
  return TN_OK;
}

#define LSTM_OP(name, first_input, attrs)                                                                              \
  TN_OP_ROW(TN_OP_BORROWS, name, first_input "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T",        \
            "i: T, cs: T, f: T, o: T, ci: T, co: T, h: T",                                                             \
            attrs ", use_peephole: bool = false, T: {float16, float32}", check_lstm, run_lstm,                         \
            .prepare = prepare_lstm)

static const tn_op_def ops[] = {
    LSTM_OP("LSTMBlockCell", "", "forget_bias: float = 1, cell_clip: float = 3"),
    LSTM_OP("BlockLSTM", "seq_len_max: int64, ", "forget_bias: float = 1, cell_clip: float = 3"),
    LSTM_OP("BlockLSTMV2", "seq_len_max: int64, ", "cell_clip: float = 0"),
    TN_OP_ROW(TN_OP_BORROWS, "GRUBlockCell", "x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T",
              "r: T, u: T, c: T, h: T", "T: {float32}", check_gru, run_gru, .prepare = prepare_gru),
};

tn_status tn_register_recurrent_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
