#include "tests/ops/int8/common.h"
#include "executor/graph/lowering.h"
#include "executor/run/plan.h"
#include <stdio.h>

grid random_grid(double scale) {
  bool is_signed = random_below(3) == 0;
  return (grid){is_signed ? TN_INT8 : TN_UINT8, scale, (int)random_below(256) - (is_signed ? 128 : 0)};
}

tn_tensor *random_bytes(tn_dtype dtype, tn_shape shape) {
  size_t count = (size_t)tn_dims_product(shape, 0, shape.rank);
  uint8_t *bytes = malloc(count + 1);
  static const uint8_t ends[] = {0, 127, 128, 255};
  for (size_t i = 0; i < count; i++) {
    uint64_t roll = random_below(320);
    bytes[i] = roll < 256 ? (uint8_t)roll : ends[roll % 4];
  }
  tn_tensor *tensor = tn_tensor_copy(s, dtype, shape, bytes);
  free(bytes);
  return tensor;
}

tn_tensor *apply(tn_scope *t, const char *op, tn_list inputs) { return tn_op_apply(t, op, inputs, TN_NO_ATTRS); }

tn_tensor *integers(tn_scope *t, tn_shape values) {
  return tn_tensor_copy(t, TN_INT64, TN_SHAPE(values.rank), values.dims);
}

static tn_tensor *convert(tn_scope *t, const char *op, tn_tensor *x, grid on) {
  return apply(t, op, TN_LIST(x, tn_tensor_scalar(t, TN_FLOAT32, on.scale), tn_tensor_scalar(t, on.dtype, on.zero)));
}

tn_tensor *quantized(tn_scope *t, tn_tensor *x, grid on) { return convert(t, "OnnxQuantizeLinear", x, on); }
tn_tensor *dequantized(tn_scope *t, tn_tensor *x, grid on) { return convert(t, "OnnxDequantizeLinear", x, on); }

const char *planned_ops(const tn_graph *graph, tn_list inputs) {
  static char text[1024];
  tn_plan *plan = tn_graph_plan(s, graph, inputs);
  assert_made(plan);
  const tn_graph *lowered = tn_plan_graph(plan);
  size_t length = 0;
  text[0] = 0;
  for (size_t i = inputs.count; i < lowered->nodes.count && length < sizeof text; i++) {
    const tn_node *node = lowered->nodes.items[i];
    if (tn_node_runs(s, node))
      length +=
          (size_t)snprintf(text + length, sizeof text - length, "%s%s", length ? " " : "", node->use.op->def.name);
  }
  tn_release(plan);
  return text;
}

void assert_planned(tn_body body, void *user, tn_list inputs, const char *ops) {
  tn_tensor *expected = NULL;
  assert_ok(body(s, inputs, &expected, user));
  assert_made(expected);
  tn_graph *graph = tn_graph_trace(s, "model", body, user, inputs, 1);
  assert_made(graph);
  const char *planned = planned_ops(graph, inputs);
  cr_assert_str_eq(planned, ops, "the plan has %s, and not %s", planned, ops);
  assert_same(tn_graph_apply(s, graph, inputs), expected);
}

void on_each_level(void (*check)(void)) {
  static const tn_vectors levels[] = {TN_VECTORS_PORTABLE, TN_VECTORS_AVX2, TN_VECTORS_BEST};
  for (size_t i = 0; i < TN_COUNT_OF(levels); i++) {
#ifndef __x86_64__
    if (levels[i] == TN_VECTORS_AVX2) continue;
#endif
    reopen_context((tn_context_options){.vectors = levels[i], .threads = levels[i] == TN_VECTORS_BEST ? 3 : 1});
    seed_random(i + 1);
    check();
  }
}
