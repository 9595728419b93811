/* The one recurrent cell, for TensorFlow's ops and ONNX's: from the sums of a step's products to its states, for one
 * row of units in float32. */
#ifndef TENON_OPS_LAYERS_CELL_H
#define TENON_OPS_LAYERS_CELL_H

#include "ops/math/loops.h"

/* One of the vector loops, unless it has a function. */
typedef struct tn_cell_activation {
  tn_operation operation;
  float (*function)(float x, float alpha, float beta);
  float alpha, beta;
} tn_cell_activation;

typedef struct tn_cell {
  const tn_loop *loops;
  size_t units;
  tn_cell_activation activations[3]; /* of the gates, the candidate, and an LSTM's state */
  float sum_clip, state_clip;        /* 0 for none */
  bool couples_gates;                /* an LSTM forgets as much as it takes in */
} tn_cell;

enum { TN_CELL_INPUT, TN_CELL_OUTPUT, TN_CELL_FORGET, TN_CELL_CANDIDATE, TN_CELL_GATES };

/* The sums are overwritten. `gates` may be `sums`, and `state` may be `previous`. */
typedef struct tn_lstm_row {
  float *sums[TN_CELL_GATES], *gates[TN_CELL_GATES];
  const float *peepholes[TN_CELL_CANDIDATE]; /* NULL for none */
  const float *previous;
  float *state, *activated_state, *h;
} tn_lstm_row;

/* A cell with a sigmoid for its gates, and tanh for the rest. */
tn_cell tn_cell_of(const tn_context *context, size_t units);

static inline void tn_cell_compute(const tn_cell *c, tn_operation operation, float *to, const float *a,
                                   const float *b) {
  c->loops[operation](c->units, to, a, b, NULL, 0);
}

/* Clips the sums of a gate in place, and applies the gates' activation. */
void tn_cell_open(const tn_cell *c, float *gate, float *sums);

void tn_cell_finish_lstm(const tn_cell *c, const tn_lstm_row *row);

/* Activates the candidate's sums, and blends it with the previous state by the update gate. `h` may be `previous`. */
void tn_cell_finish_gru(const tn_cell *c, float *h, const float *previous, const float *update, float *candidate,
                        float *sums);

#endif
