#include "ops/engine/quantize.h"
#include "ops/int8/fuse.h"
#include "ops/nn/describe.h"
#include <float.h>

/* The last labels of the weights that the input lacks. */
static int count_output_labels(tn_string equation) {
  const char *comma = strchr(equation.bytes, ','), *arrow = strstr(equation.bytes, "->");
  int count = 0;
  while (comma && arrow && arrow - count - 1 > comma && arrow[-count - 1] != '.' &&
         !memchr(equation.bytes, arrow[-count - 1], (size_t)(comma - equation.bytes)))
    count++;
  return count;
}

bool tn_read_weighing(const tn_graph *graph, const tn_node *node, tn_weighing *weighing) {
  const tn_tensor *weights = node->input_count > 1 ? tn_node_input(graph, node, 1) : NULL;
  if (!weights || weights->dtype != TN_FLOAT32 || weights->shape.rank < 2 || !weights->count) return false;
  int rank = weights->shape.rank;
  tn_product_kind kind = tn_product_kind_of(node);
  *weighing = (tn_weighing){0, rank - 1, rank};
  if (kind == TN_PRODUCT_DEPTHWISE) {
    *weighing = (tn_weighing){0, 2, weights->shape.dims[3] > 1 ? 4 : 3};
  } else if (kind == TN_PRODUCT_MATRIX && tn_node_transposes(node, 1)) {
    *weighing = (tn_weighing){0, rank - 2, rank - 1};
  } else if (tn_node_is(node, "Conv2DBackpropInput")) {
    *weighing = (tn_weighing){2, 2, 3};
  } else if (tn_node_is(node, "Einsum")) {
    weighing->first_axis = rank - count_output_labels(tn_node_attr(node, "equation")->as.string);
    return weighing->first_axis > 0 && weighing->first_axis < rank;
  } else {
    return kind != TN_PRODUCT_NONE;
  }
  return true;
}

bool tn_are_finite(const tn_tensor *weights) {
  for (size_t i = 0; i < weights->count; i++)
    if (!isfinite(((const float *)weights->data)[i])) return false;
  return true;
}

static void round_weights(const float *weights, tn_shape shape, float *scales, int8_t *bytes) {
  size_t outer = (size_t)shape.dims[0], length = (size_t)shape.dims[1], inner = (size_t)shape.dims[2];
  memset(scales, 0, length * sizeof *scales);
  for (size_t row = 0, at = 0; row < outer; row++)
    for (size_t output = 0; output < length; output++)
      for (size_t i = 0; i < inner; i++, at++) scales[output] = TN_MAX(scales[output], fabsf(weights[at]));
  for (size_t output = 0; output < length; output++)
    scales[output] = scales[output] > 0 ? fmaxf(scales[output] / INT8_MAX, FLT_MIN) : 1;
  for (size_t row = 0, at = 0; row < outer; row++)
    for (size_t output = 0; output < length; output++)
      for (size_t i = 0; i < inner; i++, at++) bytes[at] = (int8_t)lrintf(weights[at] / scales[output]);
}

static tn_status add_node(tn_scope *s, tn_graph *graph, const tn_op_use *use, const tn_edge *inputs, size_t count,
                          tn_edge *edge) {
  edge->output = 0;
  return tn_graph_add(s, graph, &(tn_node_def){*use, inputs, count, NULL, 0}, &edge->node);
}

/* The names are short, since a file has them for each product. */
static tn_status add_bytes(tn_scope *s, tn_graph *graph, tn_tensor *const parts[3], int axis, tn_edge *edge) {
  tn_edge inputs[3];
  for (size_t i = 0; i < 3; i++)
    TN_TRY(parts[i] ? tn_graph_add_constant(s, graph, "q", parts[i], &inputs[i]) : tn_failure(s));
  tn_op_use use = {tn_registry_literal(s, "OnnxDequantizeLinear"), NULL, "w", TN_ATTRS(tn_attr_int("axis", axis))};
  return add_node(s, graph, &use, inputs, 3, edge);
}

tn_status tn_add_quantized_weights(tn_scope *s, tn_graph *graph, const tn_tensor *weights, const tn_weighing *weighing,
                                   tn_edge *edge) {
  tn_shape shape = weights->shape;
  int first = weighing->first_axis, end = weighing->end_axis;
  int64_t length = tn_dims_product(shape, first, end);
  tn_shape seen = TN_SHAPE(tn_dims_product(shape, 0, first), length, tn_dims_product(shape, end, shape.rank));
  bool has_one_axis = end - first == 1;
  tn_tensor *parts[] = {tn_tensor_new(s, TN_INT8, has_one_axis ? shape : seen),
                        tn_tensor_new(s, TN_FLOAT32, TN_SHAPE(length)), tn_tensor_new(s, TN_INT8, TN_SHAPE(length))};
  if (parts[0] && parts[1]) round_weights(weights->data, seen, parts[1]->data, parts[0]->data);
  if (parts[2]) memset(parts[2]->data, 0, (size_t)length);
  tn_status status = add_bytes(s, graph, parts, has_one_axis ? first : 1, edge);
  for (size_t i = 0; i < TN_COUNT_OF(parts); i++) tn_release(parts[i]);
  if (status || has_one_axis) return status;
  tn_edge inputs[] = {*edge, {0}};
  TN_TRY(tn_add_elements(s, graph, TN_INT64, TN_SHAPE(shape.rank), shape.dims, &inputs[1]));
  return add_node(s, graph, &(tn_op_use){.op = tn_registry_literal(s, "Reshape")}, inputs, 2, edge);
}
