#include "tests/ops/math/shared.h"

void on_each_context(void (*test)(void)) {
  static const tn_vectors levels[] = {TN_VECTORS_PORTABLE, TN_VECTORS_AVX2, TN_VECTORS_AVX512, TN_VECTORS_BEST};
  for (size_t i = 0; i < COUNT_OF(levels); i++) {
    tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
    options.vectors = levels[i];
    options.threads = levels[i] == TN_VECTORS_BEST ? 3 : 1;
    reopen_context(options);
    seed_random(i + 1);
    test();
  }
}

tn_shape random_shape(int64_t dims[5], size_t most) {
  static const int64_t sizes[] = {1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 70, 129, 200, 1100, 2100};
  for (;;) {
    int rank = (int)random_below(6);
    double count = 1;
    for (int i = 0; i < rank; i++) {
      dims[i] = sizes[random_below(COUNT_OF(sizes))];
      count *= (double)dims[i];
    }
    if (count <= (double)most) return (tn_shape){rank, dims};
  }
}

tn_shape random_part(tn_shape shape, int64_t dims[5]) {
  int dropped = random_below(3) ? 0 : (int)random_below((uint64_t)shape.rank + 1);
  for (int i = dropped; i < shape.rank; i++) dims[i - dropped] = random_below(3) ? shape.dims[i] : 1;
  return (tn_shape){shape.rank - dropped, dims};
}

typedef struct lone_op {
  const char *op_type;
  tn_list inputs;
  tn_attrs attrs;
} lone_op;

static tn_status issue_lone_op(tn_scope *scope, tn_list traced, tn_tensor **outputs, void *user) {
  const lone_op *op = user;
  tn_tensor *inputs[8];
  for (size_t i = 0; i < traced.count; i++)
    inputs[i] = tn_tensor_data(op->inputs.items[i]) ? op->inputs.items[i] : traced.items[i];
  outputs[0] = tn_op_apply(scope, op->op_type, (tn_list){traced.count, inputs}, op->attrs);
  return TN_OK;
}

const tn_tensor *infer(const char *op_type, tn_list inputs, tn_attrs attrs) {
  tn_graph *graph = tn_graph_trace(s, "lone_op", issue_lone_op, &(lone_op){op_type, inputs, attrs}, inputs, 1);
  return graph ? tn_graph_outputs(graph).items[0].spec : NULL;
}

void assert_identical(const tn_tensor *got, const tn_tensor *expected, const char *what) {
  assert_same(got, expected);
  for (size_t i = 0; i < tn_tensor_count(got); i++) {
    double a = tn_tensor_number(got, i), b = tn_tensor_number(expected, i);
    if (!isnan(a) && !signbit(a) != !signbit(b)) cr_assert_fail("%s: element %zu is %g, not %g", what, i, a, b);
  }
}
