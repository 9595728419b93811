/* What each array op gives for small inputs, and what it refuses. */
#include "tests/ops/array/helpers.h"
#include <math.h>

TENON_SUITE(array_ops);

#define HUGE_DIM (INT64_C(1) << 62)
#define ATTR(name, value) TN_ATTRS(tn_attr_int(name, value))

Test(array_ops, reshape) {
  tn_tensor *x = counting(TN_SHAPE(2, 3)), *empty = counting(TN_SHAPE(0, 6));
  assert_same(tn_reshape(s, x, TN_SHAPE(-1, 2)), INTS(TN_SHAPE(3, 2), 0, 1, 2, 3, 4, 5));
  assert_same(tn_reshape(s, INTS(TN_SHAPE(1, 1), 7), TN_SCALAR), INT(7));
  assert_shape(tn_reshape(s, empty, TN_SHAPE(-1, 5)), "[0, 5]");
  assert_shape(tn_reshape(s, empty, TN_SHAPE(0, 2, -1)), "[0, 2, 3]");
  assert_error(!tn_reshape(s, x, TN_SHAPE(4, -1)), "Reshape", "[2, 3]", "6 elements", "[4, -1]");
  assert_error(!tn_reshape(s, x, TN_SHAPE(0, -1)), "cannot reshape");
  assert_error(!tn_reshape(s, x, TN_SHAPE(-1, -1)), "more than one -1");
  assert_error(!tn_reshape(s, x, TN_SHAPE(-2, 3)), "[-2, 3]", "below -1");
  assert_error(!tn_reshape(s, empty, TN_SHAPE(HUGE_DIM, 4, 0)), "too many elements");
  assert_error(!tn_reshape(s, x, TN_ANY_SHAPE), "known length");
  assert_error(!APPLY("Reshape", x, counting(TN_SHAPE(99))), "99 entries");
}

Test(array_ops, squeeze_and_expand) {
  tn_tensor *x = counting(TN_SHAPE(1, 2, 1));
  assert_shape(APPLY("Squeeze", x), "[2]");
  assert_shape(APPLY_WITH("Squeeze", TN_ATTRS(tn_attr_ints("squeeze_dims", TN_SHAPE(-1))), x), "[1, 2]");
  assert_error(!APPLY_WITH("Squeeze", TN_ATTRS(tn_attr_ints("squeeze_dims", TN_SHAPE(1))), x), "dimension 1", "not 1");
  assert_shape(APPLY("ExpandDims", x, INT(-3)), "[1, 1, 2, 1]");
  assert_error(!APPLY("ExpandDims", x, INT(4)), "axis 4", "[-4, 4)");
  for (int rank = 3; rank < TN_MAX_RANK; rank++) x = APPLY("ExpandDims", x, INT(0));
  assert_made(x);
  assert_error(!APPLY("ExpandDims", x, INT(0)), "rank");
}

Test(array_ops, shapes_as_values) {
  tn_tensor *x = counting(TN_SHAPE(2, 3)), *shapes[2];
  assert_same(tn_shape_of(s, x), INTS(TN_SHAPE(2), 2, 3));
  assert_same(APPLY("Size", x), INT(6));
  assert_same(APPLY("Rank", x), INT(2));
  assert_ok(tn_op_call(s, "ShapeN", TN_LIST(INT(1), x), TN_ATTRS(tn_attr_type("out_type", TN_INT64)), 2, shapes));
  assert_shape(shapes[0], "[0]");
  assert_same(shapes[1], VECTOR(2, 3));
  assert_error(!tn_shape_of(s, tn_tensor_copy(s, TN_INT8, TN_SHAPE(0, HUGE_DIM), NULL)), "does not fit int32");
  assert_same(APPLY("BroadcastArgs", VECTOR(4, 1, 0), VECTOR(3, 1)), VECTOR(4, 3, 0));
  assert_error(!APPLY("BroadcastArgs", VECTOR(2), VECTOR(3)), "[2]", "[3]", "do not broadcast");
  assert_same(tn_ensure_shape(s, x, TN_SHAPE(TN_UNKNOWN, 3)), x);
  assert_error(!tn_ensure_shape(s, x, TN_SHAPE(3, 3)), "[2, 3]", "[3, 3]");
}

Test(array_ops, bitcast) {
  tn_attrs to_float = TN_ATTRS(tn_attr_type("type", TN_FLOAT32));
  assert_same(APPLY_WITH("Bitcast", to_float, INT(0x3f800000)), tn_tensor_scalar(s, TN_FLOAT32, 1));
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2), 1.5, -2);
  tn_tensor *bytes = APPLY_WITH("Bitcast", TN_ATTRS(tn_attr_type("type", TN_UINT8)), x);
  assert_shape(bytes, "[2, 4]");
  assert_same(APPLY_WITH("Bitcast", to_float, bytes), x);
  assert_error(!APPLY_WITH("Bitcast", to_float, tn_reshape(s, bytes, TN_SHAPE(8))), "must be 4", "[8]");
}

Test(array_ops, strided_slice_masks) {
  tn_tensor *x = counting(TN_SHAPE(2, 3, 4));
  /* x[-1, ..., None, ::-2] */
  tn_attrs masks = TN_ATTRS(tn_attr_int("shrink_axis_mask", 1), tn_attr_int("ellipsis_mask", 2),
                            tn_attr_int("new_axis_mask", 4), tn_attr_int("begin_mask", 8), tn_attr_int("end_mask", 8));
  assert_same(APPLY_WITH("StridedSlice", masks, x, VECTOR(-1, 0, 0, 0), VECTOR(0, 0, 0, 0), VECTOR(1, 1, 1, -2)),
              INTS(TN_SHAPE(3, 1, 2), 15, 13, 19, 17, 23, 21));
  assert_shape(APPLY("StridedSlice", x, VECTOR(1), VECTOR(0), VECTOR(1)), "[0, 3, 4]");
  assert_same(APPLY("StridedSlice", x, VECTOR(INT64_MAX, 1), VECTOR(INT64_MIN, 9), VECTOR(INT64_MIN, INT64_MAX)),
              INTS(TN_SHAPE(1, 1, 4), 16, 17, 18, 19));
}

Test(array_ops, bad_slices) {
  tn_tensor *x = counting(TN_SHAPE(3)), *one = VECTOR(1), *ones = VECTOR(1, 1);
  assert_error(!APPLY("StridedSlice", x, one, one, VECTOR(0)), "strides[0] must not be 0");
  assert_error(!APPLY("StridedSlice", x, ones, ones, ones), "2 indices are too many", "[3]");
  assert_error(!APPLY("StridedSlice", x, one, ones, one), "equally long");
  assert_error(!APPLY_WITH("StridedSlice", ATTR("shrink_axis_mask", 1), x, VECTOR(3), one, one), "index 3",
               "out of range");
  assert_error(!APPLY_WITH("StridedSlice", ATTR("ellipsis_mask", 3), x, ones, ones, ones), "one ellipsis");
  assert_error(!tn_slice(s, x, TN_SHAPE(4), TN_SHAPE(0)), "begin[0] is 4");
  assert_error(!tn_slice(s, x, TN_SHAPE(1), TN_SHAPE(INT64_MAX)), "size[0]");
  assert_error(!APPLY("ReverseV2", x, VECTOR(0, -1)), "twice");
}

Test(array_ops, split_and_bad_joins) {
  tn_tensor *x = counting(TN_SHAPE(2, 4)), *parts[2];
  assert_ok(tn_op_call(s, "Split", TN_LIST(INT(-1), x), ATTR("num_split", 2), 2, parts));
  assert_same(parts[1], INTS(TN_SHAPE(2, 2), 2, 3, 6, 7));
  assert_same(APPLY("Concat", INT(1), parts[0], parts[1]), x);
  assert_error(!APPLY_WITH("Split", ATTR("num_split", 3), INT(1), x), "num_split is 3", "[2, 4]");
  assert_error(!APPLY_WITH("SplitV", ATTR("num_split", 2), x, VECTOR(1, 2), INT(1)), "add up to 3");
  assert_error(!APPLY_WITH("SplitV", ATTR("num_split", 2), x, VECTOR(-1, -1), INT(1)), "only one");
  assert_error(!APPLY_WITH("Unpack", ATTR("num", 3), x), "num is 3");
  assert_error(!tn_concat(s, TN_LIST(x, parts[0]), 0), "values[1]", "[2, 2]", "[2, 4]");
  assert_error(!tn_concat(s, TN_LIST(INT(1), INT(2)), 0), "scalars");
  assert_error(!tn_stack(s, TN_LIST(x, parts[0]), 0), "values[1]");
  cr_assert_null(tn_concat(s, TN_NO_TENSORS, 0));
  cr_assert_null(tn_stack(s, TN_NO_TENSORS, 0));
}

Test(array_ops, concat_of_one_and_of_many) {
  tn_tensor *values[40];
  for (int i = 0; i < 40; i++) values[i] = INTS(TN_SHAPE(1), i);
  assert_same(tn_concat(s, (tn_list){40, values}, 0), counting(TN_SHAPE(40)));
  assert_same(tn_concat(s, (tn_list){1, values}, 0), values[0]);
}

Test(array_ops, typed_calls_keep_the_first_error) {
  tn_tensor *failed = tn_transpose(s, counting(TN_SHAPE(2, 2)), TN_SHAPE(1, 1));
  failed = tn_slice(s, tn_reshape(s, failed, TN_ANY_SHAPE), TN_SHAPE(0), TN_SHAPE(1));
  failed = tn_stack(s, TN_LIST(tn_concat(s, TN_LIST(INT(1), tn_gather(s, failed, INT(0), 0)), 0)), 0);
  assert_last_error(!tn_ensure_shape(s, tn_shape_of(s, failed), TN_SCALAR), "perm is [1, 1]");
  cr_assert_null(tn_concat(NULL, TN_LIST(INT(1), INT(1)), 0));
  cr_assert_null(tn_reshape(NULL, INT(1), TN_SHAPE(1)));
}

Test(array_ops, depth_and_space) {
  tn_attrs last = ATTR("block_size", 2),
           first = TN_ATTRS(tn_attr_int("block_size", 2), tn_attr_string("data_format", "NCHW"));
  tn_tensor *deep = counting(TN_SHAPE(1, 1, 2, 8));
  tn_tensor *wide = INTS(TN_SHAPE(1, 2, 4, 2), 0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15);
  assert_same(APPLY_WITH("DepthToSpace", last, deep), wide);
  assert_same(APPLY_WITH("SpaceToDepth", last, wide), deep);
  tn_shape order = TN_SHAPE(0, 3, 1, 2);
  assert_same(APPLY_WITH("DepthToSpace", first, tn_transpose(s, deep, order)), tn_transpose(s, wide, order));
  assert_same(APPLY_WITH("SpaceToDepth", first, tn_transpose(s, wide, order)), tn_transpose(s, deep, order));
  assert_error(!APPLY_WITH("DepthToSpace", last, wide), "depth is 2", "multiple of 4");
  assert_error(!APPLY_WITH("SpaceToDepth", last, deep), "height is 1");
  assert_error(!APPLY_WITH("DepthToSpace", ATTR("block_size", 1), deep), "at least 2");
  assert_error(!APPLY_WITH("DepthToSpace", TN_ATTRS(last.items[0], tn_attr_string("data_format", "NCHW_VECT_C")), deep),
               "NCHW_VECT_C");
}

Test(array_ops, batch_and_space) {
  tn_tensor *x = counting(TN_SHAPE(1, 2, 2, 1)), *none = PAIRS(0, 0, 0, 0);
  tn_tensor *batched = APPLY_WITH("SpaceToBatch", ATTR("block_size", 2), x, none);
  assert_same(batched, counting(TN_SHAPE(4, 1, 1, 1)));
  assert_same(APPLY_WITH("BatchToSpace", ATTR("block_size", 2), batched, PAIRS(1, 0, 0, 0)),
              INTS(TN_SHAPE(1, 1, 2, 1), 2, 3));
  assert_error(!APPLY("SpaceToBatchND", x, VECTOR(2, 0), none), "must be positive");
  assert_error(!APPLY("SpaceToBatchND", x, VECTOR(2, 3), none), "multiple of 3");
  assert_error(!APPLY("BatchToSpaceND", x, VECTOR(2, 2), none), "batch is 1");
  assert_error(!APPLY("BatchToSpaceND", batched, VECTOR(2), PAIRS(2, 1)), "crops[0] take 3");
}

Test(array_ops, sizes_that_overflow_or_pass_the_limit) {
  tn_tensor *x = counting(TN_SHAPE(4)), *wide = tn_tensor_copy(s, TN_INT32, TN_SHAPE(0, HUGE_DIM), NULL);
  assert_error(!APPLY("Tile", x, VECTOR(HUGE_DIM)), "too large");
  assert_error(!APPLY("Pad", x, PAIRS(HUGE_DIM, HUGE_DIM)), "too large");
  assert_error(!tn_concat(s, TN_LIST(wide, wide), 1), "too large");
  assert_error(!APPLY("Pad", x, PAIRS(0, -1)), "paddings[0, 1] is -1");
  cr_assert_null(APPLY("Fill", VECTOR(HUGE_DIM, HUGE_DIM), INT(1)));
  assert_error(!APPLY("Fill", VECTOR(HUGE_DIM), INT(1)) && tn_error_code(s) == TN_LIMIT_EXCEEDED, "Fill");
  assert_error(!APPLY("BroadcastTo", x, VECTOR(INT64_C(1) << 40, 4)) && tn_error_code(s) == TN_LIMIT_EXCEEDED,
               "BroadcastTo");
  assert_shape(tn_transpose(s, wide, TN_SHAPE(1, 0)), "[4611686018427387904, 0]");
}

Test(array_ops, fills) {
  assert_same(APPLY("Fill", VECTOR(3, 3), INT(7)), INTS(TN_SHAPE(3, 3), 7, 7, 7, 7, 7, 7, 7, 7, 7));
  assert_error(!APPLY("Fill", VECTOR(-1), INT(7)), "[-1]", "below 0");
  assert_error(!APPLY("Fill", VECTOR(2), VECTOR(1, 2)), "single value");
  const tn_dtype dtypes[] = {TN_BOOL, TN_INT16, TN_UINT64, TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64};
  for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
    tn_tensor *x = tensor_of(dtypes[i], TN_SHAPE(2), 0, 1);
    assert_same(APPLY("OnesLike", x), tensor_of(dtypes[i], TN_SHAPE(2), 1, 1));
    assert_same(APPLY("ZerosLike", x), tensor_of(dtypes[i], TN_SHAPE(2), 0, 0));
  }
  assert_same(APPLY("OnesLike", tn_tensor_copy(s, TN_COMPLEX64, TN_SCALAR, NULL)),
              tn_tensor_copy(s, TN_COMPLEX64, TN_SCALAR, (float[]){1, 0}));
  assert_same(APPLY("ZerosLike", tn_tensor_string(s, "a")), tn_tensor_string(s, ""));
}

Test(array_ops, one_hot) {
  tn_tensor *indices = VECTOR(1, -1, 0, 2);
  assert_same(APPLY("OneHot", indices, INT(2), INT(5), INT(3)), INTS(TN_SHAPE(4, 2), 3, 5, 3, 3, 5, 3, 3, 3));
  assert_same(APPLY_WITH("OneHot", ATTR("axis", 0), indices, INT(2), INT(5), INT(3)),
              INTS(TN_SHAPE(2, 4), 3, 3, 5, 3, 5, 3, 3, 3));
  assert_error(!APPLY("OneHot", indices, INT(-1), INT(5), INT(3)), "depth is -1");
  assert_error(!APPLY_WITH("OneHot", ATTR("axis", 2), indices, INT(2), INT(5), INT(3)), "axis 2");
}

static tn_tensor *range_of(tn_dtype dtype, double start, double limit, double delta) {
  return APPLY("Range", tn_tensor_scalar(s, dtype, start), tn_tensor_scalar(s, dtype, limit),
               tn_tensor_scalar(s, dtype, delta));
}

Test(array_ops, range) {
  assert_same(range_of(TN_INT8, 100, -128, -100), tensor_of(TN_INT8, TN_SHAPE(3), 100, 0, -100));
  assert_same(range_of(TN_FLOAT32, 1, 2.1, 0.5), tensor_of(TN_FLOAT32, TN_SHAPE(3), 1, 1.5, 2));
  assert_same(range_of(TN_INT64, -0x1p63, 0x1p62 + 1024, 0x1p62), VECTOR(INT64_MIN, -HUGE_DIM, 0, HUGE_DIM));
  assert_shape(range_of(TN_INT32, 3, 3, -1), "[0]");
  assert_error(!range_of(TN_INT32, 0, 3, 0), "delta 0");
  assert_error(!range_of(TN_FLOAT64, 3, 0, 1), "does not lead from start 3");
  assert_error(!range_of(TN_FLOAT32, 0, NAN, 1), "does not lead");
  assert_error(!range_of(TN_FLOAT32, 0, INFINITY, 1), "too many");
  assert_error(!range_of(TN_INT64, -0x1p63, 0x1p62, 1), "too many");
}

Test(array_ops, gather) {
  tn_tensor *x = counting(TN_SHAPE(2, 2, 3));
  assert_same(tn_gather(s, x, INT(2), -1), INTS(TN_SHAPE(2, 2), 2, 5, 8, 11));
  assert_same(APPLY("Gather", x, VECTOR(1)), INTS(TN_SHAPE(1, 2, 3), 6, 7, 8, 9, 10, 11));
  assert_same(APPLY_WITH("GatherV2", ATTR("batch_dims", 1), x, PAIRS(2, 0, 1, 1), INT(2)),
              INTS(TN_SHAPE(2, 2, 2), 2, 0, 5, 3, 7, 7, 10, 10));
  assert_same(APPLY("GatherNd", x, PAIRS(1, 0, 0, 1)), INTS(TN_SHAPE(2, 3), 6, 7, 8, 3, 4, 5));
  assert_error(!tn_gather(s, x, VECTOR(0, 2), 0), "index 2, element 1", "[0, 2)");
  assert_error(!tn_gather(s, x, VECTOR(-1), 0), "index -1");
  assert_error(!APPLY("GatherNd", x, VECTOR(0, 0, 3)), "index 3", "[0, 3)");
  assert_error(!APPLY("GatherNd", x, VECTOR(0, 0, 0, 0)), "too long");
  assert_error(!APPLY_WITH("GatherV2", ATTR("batch_dims", 1), x, VECTOR(0, 0, 0), INT(1)), "must agree");
}

Test(array_ops, gather_from_a_variable) {
  tn_tensor *variable = tn_variable_new(s, counting(TN_SHAPE(3, 2)), "table");
  tn_attrs ints = TN_ATTRS(tn_attr_type("dtype", TN_INT32));
  assert_same(APPLY_WITH("ResourceGather", ints, variable, VECTOR(2, 0)), INTS(TN_SHAPE(2, 2), 4, 5, 0, 1));
  assert_same(APPLY_WITH("ResourceGatherNd", ints, variable, VECTOR(2, 0)), INT(4));
  assert_error(!APPLY_WITH("ResourceGather", ints, variable, VECTOR(3)), "index 3");
  assert_error(!APPLY_WITH("ResourceGather", TN_ATTRS(tn_attr_type("dtype", TN_FLOAT64)), variable, VECTOR(0)),
               "holds int32");
}

Test(array_ops, top_k_breaks_ties_by_index_and_ranks_nan_first) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(7), -0.0, -INFINITY, 2, 0, -NAN, -1, 2), *best[2];
  assert_ok(tn_op_call(s, "TopKV2", TN_LIST(x, INT(6)), TN_NO_ATTRS, 2, best));
  assert_same(best[0], tensor_of(TN_FLOAT32, TN_SHAPE(6), NAN, 2, 2, 0, 0, -1));
  assert_same(best[1], INTS(TN_SHAPE(6), 4, 2, 6, 0, 3, 5));
  assert_shape(APPLY("TopKV2", x, INT(0)), "[0]");
  assert_error(!APPLY("TopKV2", x, INT(8)), "k is 8", "[7]");
  assert_error(!APPLY_WITH("TopKV2", TN_ATTRS(tn_attr_type("index_type", TN_INT16)), counting(TN_SHAPE(40000)), INT(1)),
               "int16 cannot number");
}

Test(array_ops, top_k_agrees_with_counting_the_better_elements) {
  const tn_dtype dtypes[] = {TN_INT8, TN_UINT16, TN_INT64, TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64};
  reopen_context((tn_context_options){.size = sizeof(tn_context_options), .threads = 2});
  seed_random(3);
  for (size_t turn = 0; turn < 70; turn++) {
    tn_dtype dtype = dtypes[turn % 7];
    size_t rows = turn ? 3 : 900, length = turn ? 1 + random_below(60) : 50, k = 1 + random_below(turn ? length : 3),
           wrong = 0;
    tn_tensor *x = random_tensor(dtype, TN_SHAPE((int64_t)rows, (int64_t)length), dtype == TN_UINT16 ? 0 : -9, 9),
              *best[2];
    assert_ok(tn_op_call(s, "TopKV2", TN_LIST(x, INT((int32_t)k)), TN_NO_ATTRS, 2, best));
    for (size_t i = 0; i < rows * k; i++) {
      size_t row = i / k * length, index = (size_t)tn_tensor_number(best[1], i), better = 0;
      double value = tn_tensor_number(x, row + index);
      for (size_t j = 0; j < length; j++)
        better += j < index ? tn_tensor_number(x, row + j) >= value : tn_tensor_number(x, row + j) > value;
      wrong += better != i % k || tn_tensor_number(best[0], i) != value;
    }
    cr_assert_eq(wrong, 0, "%s", tn_dtype_name(dtype));
  }
}

Test(array_ops, where) {
  assert_same(APPLY("Where", tensor_of(TN_FLOAT32, TN_SHAPE(2, 3), 0, NAN, -0.0, 1, 0, -2)), PAIRS(0, 1, 1, 0, 1, 2));
  assert_same(APPLY("Where", tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(1, 2), (float[]){0, -0.0f, 0, 1})), PAIRS(0, 1));
  assert_error(!APPLY("Where", tn_tensor_scalar(s, TN_BOOL, 1)), "at least one dimension");
  assert_shape(APPLY("Where", counting(TN_SHAPE(2, 0))), "[0, 2]");
}

Test(array_ops, invert_permutation) {
  assert_same(APPLY("InvertPermutation", VECTOR(2, 0, 1)), VECTOR(1, 2, 0));
  assert_error(!APPLY("InvertPermutation", VECTOR(1, 1)), "x[1] is 1");
  assert_error(!APPLY("InvertPermutation", VECTOR(0, 2)), "x[1] is 2");
}

static tn_status use_many_ops(void) {
  tn_tensor *x = APPLY("Fill", VECTOR(2, 3), tn_tensor_string(s, "ab"));
  x = tn_transpose(s, APPLY("Pad", x, PAIRS(1, 0, 0, 1)), TN_SHAPE(1, 0));
  x = tn_gather(s, tn_concat(s, TN_LIST(x, x), 1), VECTOR(3, 0), 0);
  x = APPLY("TopKV2", APPLY("Where", tn_shape_of(s, x)), INT(1));
  if (!x) return tn_error_code(s);
  assert_shape(x, "[2, 1]");
  return TN_OK;
}

Test(array_ops, survive_each_failed_allocation) { cr_assert_gt(fail_each_allocation(use_many_ops), 0); }
