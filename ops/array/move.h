/* The one strided copy. An op's `check` describes its work as moves of boxes of elements, and tn_run_moves is its
 * kernel. */
#ifndef TENON_OPS_ARRAY_MOVE_H
#define TENON_OPS_ARRAY_MOVE_H

#include "executor/op/call.h"

/* A count, with the step between neighbours in the source and in the output. */
typedef struct tn_move_axis {
  int64_t count, from, to;
} tn_move_axis;

enum {
  TN_FROM_ZEROS = -1,  /* the source's steps do not matter */
  TN_FROM_OUTPUT = -2, /* what earlier moves have written */
  TN_MOVE_RANK = 2 * TN_MAX_RANK
};

/* Places and steps count elements. The axes may come in any order. Steps in the output are positive. */
typedef struct tn_move {
  ptrdiff_t source; /* an input, or TN_FROM_* */
  size_t output;
  int64_t from, to; /* of the first element */
  int rank;
  tn_move_axis axes[TN_MOVE_RANK];
} tn_move;

/* Starts a move of one element, from place 0 to place 0 of output 0. */
static inline void tn_move_start(tn_move *move, ptrdiff_t source) {
  move->source = source;
  move->output = 0;
  move->from = move->to = 0;
  move->rank = 0;
}

static inline void tn_move_along(tn_move *move, int64_t count, int64_t from, int64_t to) {
  move->axes[move->rank++] = (tn_move_axis){count, from, to};
}

/* Starts a move of all of a source of that shape to an output of the same; axis i of the move is dimension i. */
void tn_move_start_dense(tn_move *move, ptrdiff_t source, tn_shape shape);

/* Sets the steps in the output so that it holds the move's axes densely, in their order. */
void tn_move_pack(tn_move *move);

/* The steps of a dense tensor of a known shape. */
void tn_dense_steps(tn_shape shape, int64_t *steps);

/* Adds a move to the op's params, after those that it has. Scrambles `move`. */
tn_status tn_plan_move(tn_call *call, tn_move *move);

/* The same for a move that writes the whole output, of that shape. Forwards the input if nothing would change. */
tn_status tn_plan_only_move(tn_call *call, tn_move *move, tn_shape shape);

tn_status tn_run_moves(tn_call *call);

/* Copies of fewer bytes than this are not worth another thread. */
enum { TN_BYTES_PER_TASK = 128 << 10 };

/* A table row for an op that only moves elements. */
#define TN_MOVING_OP(...) TN_ARRAY_OP(__VA_ARGS__, tn_run_moves)

#endif
