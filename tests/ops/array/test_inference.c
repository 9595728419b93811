/* What array ops tell of their outputs in a graph whose shapes are partly unknown. */
#include "tests/ops/array/helpers.h"

TENON_SUITE(array_inference);

#define ANY TN_UNKNOWN
#define SPEC(...) tn_tensor_spec(s, TN_INT32, TN_SHAPE(__VA_ARGS__), NULL)

typedef struct use {
  const char *op;
  tn_list inputs; /* the specs among them are fed */
  tn_attrs attrs;
} use;

static tn_status issue(tn_scope *body, tn_list fed, tn_tensor **outputs, void *user) {
  const use *op = user;
  tn_tensor *inputs[4];
  for (size_t i = 0, next = 0; i < op->inputs.count; i++)
    inputs[i] = tn_tensor_data(op->inputs.items[i]) ? op->inputs.items[i] : fed.items[next++];
  return tn_op_call(body, op->op, (tn_list){op->inputs.count, inputs}, op->attrs, 1, outputs);
}

static const tn_tensor *infer(use op) {
  tn_tensor *specs[4];
  size_t count = 0;
  for (size_t i = 0; i < op.inputs.count; i++)
    if (!tn_tensor_data(op.inputs.items[i])) specs[count++] = op.inputs.items[i];
  tn_graph *graph = tn_graph_trace(s, "one", issue, &op, (tn_list){count, specs}, 1);
  return graph ? tn_graph_outputs(graph).items[0].spec : NULL;
}

#define INFER_WITH(op, attrs, ...) infer((use){op, TN_LIST(__VA_ARGS__), attrs})
#define INFER(op, ...) INFER_WITH(op, TN_NO_ATTRS, __VA_ARGS__)

Test(array_inference, keeps_the_dimensions_that_are_known) {
  tn_tensor *x = SPEC(ANY, 6);
  assert_shape(INFER("Reshape", x, VECTOR(-1, 2, 3)), "[?, 2, 3]");
  assert_shape(INFER("ExpandDims", x, INT(1)), "[?, 1, 6]");
  assert_shape(INFER("Squeeze", x), "[...]");
  assert_shape(INFER_WITH("Squeeze", TN_ATTRS(tn_attr_ints("squeeze_dims", TN_SHAPE(0))), x), "[6]");
  assert_shape(INFER("Shape", x), "[2]");
  assert_shape(INFER("Transpose", x, VECTOR(1, 0)), "[6, ?]");
  assert_shape(INFER("Slice", x, VECTOR(1, 2), VECTOR(3, -1)), "[3, 4]");
  assert_shape(INFER("StridedSlice", x, VECTOR(0, 1), VECTOR(2, 9), VECTOR(1, 2)), "[?, 3]");
  assert_shape(INFER("ConcatV2", x, SPEC(2, 1), INT(1)), "[2, 7]");
  assert_shape(INFER("Pack", x, SPEC(3, ANY)), "[2, 3, 6]");
  assert_shape(INFER_WITH("Unpack", TN_ATTRS(tn_attr_int("num", 4)), x), "[6]");
  assert_shape(INFER_WITH("Split", TN_ATTRS(tn_attr_int("num_split", 2)), INT(1), x), "[?, 3]");
  assert_shape(INFER_WITH("SplitV", TN_ATTRS(tn_attr_int("num_split", 2)), x, VECTOR(5, -1), INT(0)), "[5, 6]");
  assert_shape(INFER("Pad", x, PAIRS(1, 1, 2, 0)), "[?, 8]");
  assert_shape(INFER("Tile", x, VECTOR(0, 2)), "[0, 12]");
  assert_shape(INFER("GatherV2", x, SPEC(4, ANY), INT(0)), "[4, ?, 6]");
  assert_shape(INFER("OneHot", x, INT(3), INT(1), INT(0)), "[?, 6, 3]");
  assert_shape(INFER("TopKV2", x, INT(2)), "[?, 2]");
  assert_shape(INFER("Where", x), "[?, 2]");
  assert_shape(INFER("SpaceToBatchND", SPEC(2, ANY, 5), VECTOR(2, 3), PAIRS(0, 0, 1, 0)), "[12, ?, 2]");
  assert_shape(INFER_WITH("DepthToSpace", TN_ATTRS(tn_attr_int("block_size", 2)), SPEC(ANY, 3, ANY, 8)),
               "[?, 6, ?, 2]");
}

Test(array_inference, takes_the_rank_from_the_length_of_an_argument) {
  tn_tensor *x = tn_tensor_spec(s, TN_INT32, TN_ANY_SHAPE, NULL), *two = SPEC(2);
  assert_shape(INFER("Reshape", x, two), "[?, ?]");
  assert_shape(INFER("Reshape", x, SPEC(ANY)), "[...]");
  assert_shape(INFER("Fill", two, INT(0)), "[?, ?]");
  assert_shape(INFER("Transpose", x, two), "[?, ?]");
  assert_shape(INFER("Slice", x, two, INTS(TN_SHAPE(2), 4, -1)), "[4, ?]");
  assert_shape(INFER("Pad", x, SPEC(3, 2)), "[?, ?, ?]");
  assert_shape(INFER("BroadcastTo", x, VECTOR(2, 3)), "[2, 3]");
  assert_shape(INFER_WITH("StridedSlice", TN_ATTRS(tn_attr_int("shrink_axis_mask", 1)), SPEC(4, 5, 6), two, two, two),
               "[?, 6]");
}

Test(array_inference, refuses_what_no_shape_could_mend) {
  assert_error(!INFER("ConcatV2", SPEC(ANY, 2), SPEC(ANY, 3), INT(0)), "[?, 3]", "[?, 2]");
  assert_error(!INFER("Transpose", SPEC(ANY, ANY), SPEC(3)), "perm has 3 entries");
  assert_error(!INFER("BroadcastTo", SPEC(ANY, 2), VECTOR(4, 3)), "does not broadcast");
}

static int64_t odd_number(void) {
  static const int64_t extremes[] = {INT64_MIN, INT32_MIN, INT32_MAX, INT64_C(1) << 32, INT64_C(1) << 61, INT64_MAX};
  return random_below(8) ? (int64_t)random_below(5) - 1 : extremes[random_below(6)];
}

/* Zeros of an odd shape ('x'); or odd numbers as a scalar of int32 ('i') or int64 ('n'), a vector ('v') or pairs ('p').
 */
static tn_tensor *odd_input(char kind, int rank) {
  int64_t numbers[8];
  for (size_t i = 0; i < 8; i++) numbers[i] = odd_number();
  int64_t length = random_below(3) ? rank : (int64_t)random_below(4);
  if (kind == 'i') return INT((int32_t)numbers[0]);
  if (kind == 'n') return tn_tensor_copy(s, TN_INT64, TN_SCALAR, numbers);
  if (kind == 'v') return tn_tensor_copy(s, TN_INT64, TN_SHAPE(length), numbers);
  if (kind != 'x') return tn_tensor_copy(s, TN_INT64, TN_SHAPE(length, 2), numbers);
  for (int i = 0; i < rank; i++) numbers[i] = numbers[i] < 0 ? 4 : numbers[i];
  tn_tensor *x = tn_tensor_copy(s, TN_INT32, (tn_shape){rank, numbers}, NULL);
  return x ? x : INT(0);
}

static tn_tensor *blurred(tn_tensor *tensor) {
  tn_shape shape = tn_tensor_shape(tensor);
  int64_t dims[4];
  for (int i = 0; i < shape.rank; i++) dims[i] = random_below(3) ? shape.dims[i] : ANY;
  return tn_tensor_spec(s, tn_tensor_dtype(tensor), random_below(4) ? (tn_shape){shape.rank, dims} : TN_ANY_SHAPE,
                        NULL);
}

Test(array_inference, agrees_with_the_result_on_odd_and_extreme_arguments) {
  static const struct {
    const char *op, *inputs, *attr;
  } forms[] = {{"Reshape", "xv", NULL},
               {"ExpandDims", "xn", NULL},
               {"Slice", "xvv", NULL},
               {"StridedSlice", "xvvv", "shrink_axis_mask"},
               {"StridedSlice", "xvvv", "new_axis_mask"},
               {"StridedSlice", "xvvv", "ellipsis_mask"},
               {"ReverseV2", "xv", NULL},
               {"ConcatV2", "xxn", NULL},
               {"Pack", "xx", "axis"},
               {"Unpack", "x", "num"},
               {"Split", "ix", "num_split"},
               {"SplitV", "xvi", "num_split"},
               {"Pad", "xp", NULL},
               {"PadV2", "xpi", NULL},
               {"Transpose", "xv", NULL},
               {"DepthToSpace", "x", "block_size"},
               {"SpaceToDepth", "x", "block_size"},
               {"SpaceToBatchND", "xvp", NULL},
               {"BatchToSpaceND", "xvp", NULL},
               {"Fill", "vi", NULL},
               {"Tile", "xv", NULL},
               {"BroadcastTo", "xv", NULL},
               {"OneHot", "xiii", "axis"},
               {"Range", "nnn", NULL},
               {"GatherV2", "xxn", "batch_dims"},
               {"GatherNd", "xv", NULL},
               {"TopKV2", "xi", NULL},
               {"Where", "x", NULL},
               {"ZerosLike", "x", NULL},
               {"OnesLike", "x", NULL}};
  reopen_context((tn_context_options){.size = sizeof(tn_context_options), .max_bytes = 1 << 20});
  seed_random(5);
  for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
    size_t successes = 0;
    for (int turn = 0; turn < 1500; turn++, tn_scope_reset(s)) {
      tn_tensor *inputs[4];
      size_t count = 0;
      int rank = (int)random_below(5);
      for (const char *kind = forms[form].inputs; *kind; kind++) inputs[count++] = odd_input(*kind, rank);
      tn_attr attr = tn_attr_int(forms[form].attr, odd_number());
      use op = {forms[form].op, {count, inputs}, {forms[form].attr != NULL, &attr}};
      tn_tensor *result = tn_op_apply(s, op.op, op.inputs, op.attrs);
      for (size_t i = 0; i < count; i++) inputs[i] = random_below(2) ? inputs[i] : blurred(inputs[i]);
      const tn_tensor *inferred = infer(op);
      if (!result) continue;
      successes++;
      assert_made(inferred);
      assert_made(tn_ensure_shape(s, result, tn_tensor_shape(inferred)));
    }
    cr_assert_gt(successes, 0, "%s", forms[form].op);
  }
}

/* Pads the second dimension by as much as the first is long, and flattens. */
static tn_status pad_by_own_shape(tn_scope *body, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *zero = INT(0), *rows = tn_gather(body, tn_shape_of(body, inputs.items[0]), zero, 0);
  tn_tensor *pads = tn_reshape(body, tn_stack(body, TN_LIST(zero, zero, rows, zero), 0), TN_SHAPE(2, 2));
  outputs[0] = tn_reshape(body, tn_op_apply(body, "Pad", TN_LIST(inputs.items[0], pads), TN_NO_ATTRS), TN_SHAPE(-1));
  return TN_OK;
}

Test(array_inference, shape_arithmetic_follows_each_call_and_a_warm_one_allocates_nothing) {
  tn_graph *graph = tn_graph_trace(s, "pad", pad_by_own_shape, NULL, TN_LIST(SPEC(ANY, 1)), 1);
  assert_same(tn_graph_apply(s, graph, TN_LIST(INTS(TN_SHAPE(1, 1), 5))), INTS(TN_SHAPE(2), 0, 5));
  tn_tensor *x = INTS(TN_SHAPE(2, 1), 7, 8);
  int32_t result[6];
  assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 1, &(tn_buffer){sizeof result, result}));
  size_t before = allocation_count();
  assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 1, &(tn_buffer){sizeof result, result}));
  cr_assert_eq(allocation_count(), before);
  cr_assert_arr_eq(result, ((int32_t[]){0, 0, 7, 0, 0, 8}), sizeof result);
}
