#include "ops/layers/cell.h"

enum { OF_GATES, OF_CANDIDATE, OF_STATE };

tn_cell tn_cell_of(const tn_context *context, size_t units) {
  return (tn_cell){TN_SIMD_PICK(context, tn_math_loops)->operations, units,
                   .activations = {{.operation = TN_SIGMOID}, {.operation = TN_TANH}, {.operation = TN_TANH}}};
}

static void clip(const tn_cell *c, float *values, float bound) {
  if (bound > 0) c->loops[TN_CLIP](c->units, values, values, &(float){-bound}, &bound, 2 | 4);
}

static void activate(const tn_cell *c, size_t which, float *to, float *from) {
  const tn_cell_activation *f = &c->activations[which];
  if (which != OF_STATE) clip(c, from, c->sum_clip);
  if (!f->function) tn_cell_compute(c, f->operation, to, from, NULL);
  for (size_t i = 0; f->function && i < c->units; i++) to[i] = f->function(from[i], f->alpha, f->beta);
}

void tn_cell_open(const tn_cell *c, float *gate, float *sums) { activate(c, OF_GATES, gate, sums); }

/* The activated state is written last, so until then its place is spare. */
static void open_lstm_gate(const tn_cell *c, const tn_lstm_row *row, size_t gate, const float *state) {
  if (row->peepholes[gate]) {
    tn_cell_compute(c, TN_MULTIPLY, row->activated_state, state, row->peepholes[gate]);
    tn_cell_compute(c, TN_ADD, row->sums[gate], row->sums[gate], row->activated_state);
  }
  tn_cell_open(c, row->gates[gate], row->sums[gate]);
}

void tn_cell_finish_lstm(const tn_cell *c, const tn_lstm_row *row) {
  float *const *gates = row->gates;
  open_lstm_gate(c, row, TN_CELL_INPUT, row->previous);
  open_lstm_gate(c, row, TN_CELL_FORGET, row->previous);
  for (size_t i = 0; c->couples_gates && i < c->units; i++) gates[TN_CELL_FORGET][i] = 1 - gates[TN_CELL_INPUT][i];
  activate(c, OF_CANDIDATE, gates[TN_CELL_CANDIDATE], row->sums[TN_CELL_CANDIDATE]);
  tn_cell_compute(c, TN_MULTIPLY, row->activated_state, gates[TN_CELL_INPUT], gates[TN_CELL_CANDIDATE]);
  tn_cell_compute(c, TN_MULTIPLY, row->state, gates[TN_CELL_FORGET], row->previous);
  tn_cell_compute(c, TN_ADD, row->state, row->state, row->activated_state);
  clip(c, row->state, c->state_clip);
  open_lstm_gate(c, row, TN_CELL_OUTPUT, row->state);
  activate(c, OF_STATE, row->activated_state, row->state);
  tn_cell_compute(c, TN_MULTIPLY, row->h, gates[TN_CELL_OUTPUT], row->activated_state);
}

void tn_cell_finish_gru(const tn_cell *c, float *h, const float *previous, const float *update, float *candidate,
                        float *sums) {
  activate(c, OF_CANDIDATE, candidate, sums);
  tn_cell_compute(c, TN_SUBTRACT, h, previous, candidate);
  tn_cell_compute(c, TN_MULTIPLY, h, h, update);
  tn_cell_compute(c, TN_ADD, h, h, candidate);
}
