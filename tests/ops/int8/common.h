/* With scales that are powers of two, float ops are exact on dequantised values. So a plan, which runs ops on bytes,
 * must give the very numbers that its float ops give one by one. */
#ifndef TENON_TESTS_OPS_INT8_COMMON_H
#define TENON_TESTS_OPS_INT8_COMMON_H

#include "tests/support/support.h"
#include <tenon/kit.h>

typedef struct grid {
  tn_dtype dtype;
  double scale;
  int zero;
} grid;

grid random_grid(double scale);
tn_tensor *random_bytes(tn_dtype dtype, tn_shape shape);
tn_tensor *quantized(tn_scope *t, tn_tensor *x, grid on);
tn_tensor *dequantized(tn_scope *t, tn_tensor *x, grid on);

tn_tensor *apply(tn_scope *t, const char *op, tn_list inputs);
tn_tensor *integers(tn_scope *t, tn_shape values);

/* The ops of the graph's plan for these inputs, with a space between each two. */
const char *planned_ops(const tn_graph *graph, tn_list inputs);

/* Asserts that the plan of a body has those ops, and gives what the body does eagerly. */
void assert_planned(tn_body body, void *user, tn_list inputs, const char *ops);

/* Calls `check` on a context of each level of vectors; that of the widest has threads. */
void on_each_level(void (*check)(void));

#endif
