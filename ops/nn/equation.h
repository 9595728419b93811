/* A product as an Einsum's equation, for the passes. */
#ifndef TENON_OPS_NN_EQUATION_H
#define TENON_OPS_NN_EQUATION_H

#include "executor/graph/rewrite.h"

/* A label is a letter. The axes that "..." stands for get the labels from TN_ELLIPSIS up, starting with the last one.
 */
enum { TN_ELLIPSIS = 128, TN_LABEL_COUNT = TN_ELLIPSIS + TN_MAX_RANK, TN_RESULT = 2 };

/* The part that a label plays in the product, as the terms that have it. */
enum {
  TN_LEFT_ONLY = 1 | 1 << TN_RESULT,
  TN_RIGHT_ONLY = 2 | 1 << TN_RESULT,
  TN_CONTRACTED = 1 | 2,
  TN_BATCHED = 1 | 2 | 1 << TN_RESULT
};

typedef struct tn_term {
  int count;
  int ellipsis_at; /* -1 if there is none */
  uint8_t labels[TN_MAX_RANK];
} tn_term;

typedef struct tn_equation {
  tn_term terms[3];             /* of each input, then of the result; with each label once */
  tn_term written[3];           /* the same, with a label for each axis: one that repeats stands for a diagonal */
  uint8_t uses[TN_LABEL_COUNT]; /* bit i says that term i has the label */
  int64_t dims[TN_LABEL_COUNT];
} tn_equation;

/* The axis that has a label, or -1. */
static inline int tn_term_axis(const tn_term *term, uint8_t label) {
  const uint8_t *found = memchr(term->labels, label, (size_t)term->count);
  return found ? (int)(found - term->labels) : -1;
}

/* False unless the node is a free matrix product or Einsum of two float32 tensors that are known not to be empty, with
 * no diagonal, and no sum over one input alone. */
bool tn_equation_of(tn_scope *s, const tn_node *node, const tn_tensor *left, const tn_tensor *right,
                    tn_equation *equation);

/* An equation of two inputs as one batched product. Each input is summed and transposed to have the labels of its term
 * here, and reshaped to its shape here. The product is then reshaped to the last of each. */
typedef struct tn_as_matrices {
  tn_term terms[3];
  int ranks[3];
  int64_t dims[3][TN_MAX_RANK + 2];
} tn_as_matrices;

void tn_equation_as_matrices(const tn_equation *equation, tn_shape left, tn_shape right, tn_as_matrices *matrices);

#endif
