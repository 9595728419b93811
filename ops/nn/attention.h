/* Attention as one step of a plan: softmax(queries x keys) x values, for a few rows of scores at a time. */
#ifndef TENON_OPS_NN_ATTENTION_H
#define TENON_OPS_NN_ATTENTION_H

#include "executor/graph/rewrite.h"
#include "ops/math/loops.h"

typedef struct tn_stride {
  int64_t count, step;
} tn_stride;

enum { TN_VIEW_ROWS, TN_VIEW_COLUMNS, TN_VIEW_BATCH, TN_VIEW_AXES = 8 };

/* A batch of matrices among a tensor's elements, which stands for any transposes, splits and repeats. The axes of the
 * batch come innermost first, and each view may divide it in its own way. Unused ones have a count of 1. */
typedef struct tn_view {
  int64_t start;
  tn_stride axes[TN_VIEW_AXES];
} tn_view;

static inline tn_view tn_view_of_one(void) {
  tn_view view = {0};
  for (int i = 0; i < TN_VIEW_AXES; i++) view.axes[i].count = 1;
  return view;
}

/* Puts an axis outside those that the rows, the columns or the batch have so far. False if that cannot be said. */
bool tn_view_append(tn_view *view, int role, tn_stride axis);

/* Restates a view of a value as one of its node's input, if that node only moves elements in a way that allows it. */
bool tn_view_step_back(const tn_graph *graph, tn_edge *edge, tn_view *view);

/* The first inputs. Keys are viewed as [depth, keys]. */
enum { TN_QUERIES, TN_KEYS, TN_VALUES, TN_FIRST_OPERAND };

enum { TN_MOST_EDITS = 8, TN_ATTENTION_INPUTS = TN_FIRST_OPERAND + 2 * TN_MOST_EDITS };

/* Edits beside the operations of tn_operation. */
enum {
  TN_EDIT_SOFTMAX = -1,
  TN_EDIT_CLEAR_NAN = -2 /* straight after the softmax, so that a row is all NaN or none */
};

/* What is done to the scores between the two products, such as scaling or masking. They are operand `side`; the others
 * are the next inputs of the op, viewed in the shape of the scores. */
typedef struct tn_edit {
  int64_t operation, side;
} tn_edit;

/* The attrs `views` and `edits` hold the numbers of these structs: a view for each input, and then that of the output.
 */
enum { TN_VIEW_FIELDS = sizeof(tn_view) / sizeof(int64_t), TN_EDIT_FIELDS = sizeof(tn_edit) / sizeof(int64_t) };

/* Copies a matrix, times `scale`, into rows of whole vectors, padded with zeros. */
typedef void (*tn_gather_loop)(float *to, const float *from, tn_stride rows, tn_stride columns, float scale);

TN_SIMD_DECLARE(const tn_gather_loop, tn_attention_gather);

#endif
