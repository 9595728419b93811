/* Array ops in warm plans, each beside a memcpy of its output; and tensor lists as they grow. */
#include "support/bench.h"
#include <stdlib.h>
#include <string.h>

static tn_scope *s;

typedef struct copy_row {
  const char *op;
  tn_list inputs; /* the first is fed, wherever it stands */
  tn_attrs attrs;
  tn_tensor *fed;
  tn_graph *graph;
  tn_buffer output;
  const void *expected;
} copy_row;

static tn_status issue(tn_scope *body, tn_list fed, tn_tensor **outputs, void *user) {
  const copy_row *row = user;
  tn_tensor *inputs[8];
  for (size_t i = 0; i < row->inputs.count; i++)
    inputs[i] = row->inputs.items[i] == row->fed ? fed.items[0] : row->inputs.items[i];
  return tn_op_call(body, row->op, (tn_list){row->inputs.count, inputs}, row->attrs, 1, outputs);
}

static void run_op(size_t times, void *user) {
  const copy_row *row = user;
  for (size_t i = 0; i < times; i++)
    bench_require(s, tn_graph_call_into(s, row->graph, TN_LIST(row->fed), 1, &row->output) == TN_OK);
}

static void run_memcpy(size_t times, void *user) {
  const copy_row *row = user;
  for (size_t i = 0; i < times; i++) {
    memcpy(row->output.data, row->expected, row->output.bytes);
    __asm__ volatile("" ::: "memory");
  }
}

static void compare(const char *name, const char *op, tn_list inputs, tn_attrs attrs) {
  copy_row row = {.op = op, .inputs = inputs, .attrs = attrs, .fed = inputs.items[0]};
  row.graph = tn_graph_trace(s, name, issue, &row, TN_LIST(row.fed), 1);
  tn_tensor *result = tn_graph_apply(s, row.graph, TN_LIST(row.fed));
  bench_require(s, result != NULL);
  row.expected = tn_tensor_data(result);
  row.output.bytes = tn_tensor_count(result) * sizeof(float);
  row.output.data = malloc(row.output.bytes);
  bench_require(s, row.output.data != NULL);
  bench_compare(name, (bench_side){run_op, &row, 0}, "memcpy", (bench_side){run_memcpy, &row, 0}, 0);
  free(row.output.data);
}

#define FLOATS(...) tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(__VA_ARGS__), NULL)
#define VECTOR(...) vector_of(TN_SHAPE(__VA_ARGS__))
#define PAIRS(...) tn_reshape(s, VECTOR(__VA_ARGS__), TN_SHAPE(-1, 2))

static tn_tensor *vector_of(tn_shape values) { return tn_tensor_copy(s, TN_INT64, TN_SHAPE(values.rank), values.dims); }

static void compare_copies(void) {
  tn_tensor *plane = FLOATS(172, 264), *image = FLOATS(1, 56, 56, 32);
  compare("Transpose 172 x 36", "Transpose", TN_LIST(FLOATS(172, 36), VECTOR(1, 0)), TN_NO_ATTRS);
  compare("Transpose 1024 x 1024", "Transpose", TN_LIST(FLOATS(1024, 1024), VECTOR(1, 0)), TN_NO_ATTRS);
  compare("Transpose 3 x 50176", "Transpose", TN_LIST(FLOATS(3, 50176), VECTOR(1, 0)), TN_NO_ATTRS);
  compare("DepthToSpace 128 x 128 x 4", "DepthToSpace", TN_LIST(FLOATS(1, 128, 128, 4)),
          TN_ATTRS(tn_attr_int("block_size", 2)));
  compare("Pad 56 x 56 x 32", "Pad", TN_LIST(image, PAIRS(0, 0, 1, 1, 1, 1, 0, 0)), TN_NO_ATTRS);
  compare("MirrorPad 43844", "MirrorPad", TN_LIST(FLOATS(43844), PAIRS(128, 128)),
          TN_ATTRS(tn_attr_string("mode", "REFLECT")));
  compare("StridedSlice, every other", "StridedSlice", TN_LIST(plane, VECTOR(0, 0), VECTOR(172, 264), VECTOR(1, 2)),
          TN_NO_ATTRS);
  compare("ConcatV2 of 32 channels", "ConcatV2", TN_LIST(image, image, tn_tensor_scalar(s, TN_INT32, 3)), TN_NO_ATTRS);
  compare("Pack 2, innermost", "Pack", TN_LIST(plane, plane), TN_ATTRS(tn_attr_int("axis", -1)));
  compare("Pack 8, innermost", "Pack", TN_LIST(plane, plane, plane, plane, plane, plane, plane, plane),
          TN_ATTRS(tn_attr_int("axis", -1)));
}

/* The loop's values are the turns that are left and the list. */
static tn_status has_turns_left(tn_scope *body, tn_list values, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(body, "Greater", TN_LIST(values.items[0], tn_tensor_scalar(body, TN_INT32, 0)), TN_NO_ATTRS);
  return TN_OK;
}

static tn_status append_turn(tn_scope *body, tn_list values, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_add(body, values.items[0], tn_tensor_scalar(body, TN_INT32, -1));
  outputs[1] = tn_op_apply(body, "TensorListPushBack", TN_LIST(values.items[1], values.items[0]), TN_NO_ATTRS);
  return TN_OK;
}

static tn_status append_all(tn_scope *body, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *any = tn_tensor_scalar(body, TN_INT32, -1), *last[2];
  tn_tensor *list =
      tn_op_apply(body, "EmptyTensorList", TN_LIST(any, any), TN_ATTRS(tn_attr_type("element_dtype", TN_INT32)));
  tn_status status = tn_while(body, has_turns_left, append_turn, user, TN_LIST(inputs.items[0], list), last);
  if (!status) outputs[0] = last[1];
  return status;
}

typedef struct append_row {
  tn_graph *graph;
  double turns;
} append_row;

static void run_appends(size_t times, void *user) {
  const append_row *row = user;
  for (size_t i = 0; i < times; i++) {
    bench_require(s, tn_graph_apply(s, row->graph, TN_LIST(tn_tensor_scalar(s, TN_INT32, row->turns))) != NULL);
    tn_scope_reset(s);
  }
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  s = tn_scope_new(context);
  bench_heading("Array ops");
  compare_copies();
  tn_graph *graph = tn_graph_trace(s, "append", append_all, NULL, TN_LIST(tn_tensor_scalar(s, TN_INT32, 0)), 1);
  append_row few = {graph, 1000}, many = {graph, 10000};
  bench_compare("appending in a loop, per turn of 10,000", (bench_side){run_appends, &many, many.turns}, "of 1,000",
                (bench_side){run_appends, &few, few.turns}, 1.2);
  tn_scope_free(s);
  tn_context_free(context);
}
