#include "tests/formats/traced.h"

typedef struct variables {
  tn_tensor *weights, *offset, *count;
} variables;

static tn_status has_turns_left(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_less(s, inputs.items[0], tn_tensor_scalar(s, TN_INT32, 3));
  return TN_OK;
}

static tn_status turn(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  const variables *v = user;
  tn_tensor *one = tn_tensor_scalar(s, TN_INT32, 1);
  outputs[0] = tn_add(s, inputs.items[0], one);
  outputs[1] = tn_matmul(s, inputs.items[1], tn_variable_read(s, v->weights));
  return tn_variable_add(s, v->count, one);
}

static tn_status shift(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  outputs[0] = tn_add(s, inputs.items[0], tn_variable_read(s, ((const variables *)user)->offset));
  return TN_OK;
}

static tn_status negate(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_negate(s, inputs.items[0]);
  return TN_OK;
}

static tn_status example(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  const variables *v = user;
  tn_tensor *x = inputs.items[0], *looped[2];
  tn_while(s, has_turns_left, turn, user, TN_LIST(tn_tensor_scalar(s, TN_INT32, 0), x), looped);
  tn_tensor *is_positive = tn_greater(s, tn_sum(s, x, TN_SHAPE(0, 1)), tn_tensor_scalar(s, TN_FLOAT32, 0));
  tn_if(s, is_positive, shift, negate, user, TN_LIST(looped[1]), 1, outputs);
  outputs[1] = tn_variable_read(s, v->count);
  return tn_variable_add(s, v->count, tn_tensor_scalar(s, TN_INT32, 1000));
}

tn_graph *trace_stateful_example(tn_scope *s) {
  variables v = {
      tn_variable_new(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 2), (float[]){0.5f, 1, -1, 0.25f}), "weights"),
      tn_variable_new(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2), (float[]){10, 20}), "an offset"),
      tn_variable_new(s, tn_tensor_scalar(s, TN_INT32, 100), NULL)};
  return tn_graph_trace(s, "example", example, &v, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, 2), "x")),
                        2);
}
