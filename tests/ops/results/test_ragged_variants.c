#include "tests/ops/array/helpers.h"

TENON_SUITE(ragged_variants);

static tn_tensor *pack(tn_list parts, bool by_rows) {
  tn_attrs attrs = TN_ATTRS(tn_attr_int("RAGGED_RANK", (int64_t)parts.count - 1), tn_attr_type("Tvalues", TN_INT32),
                            tn_attr_bool("batched_input", by_rows));
  return tn_op_apply(s, "RaggedTensorToVariant", parts, attrs);
}

static tn_status unpack(tn_tensor *packed, size_t levels, tn_tensor **parts) {
  tn_attrs attrs = TN_ATTRS(tn_attr_int("input_ragged_rank", -1), tn_attr_int("output_ragged_rank", (int64_t)levels),
                            tn_attr_type("Tvalues", TN_INT32));
  return tn_op_call(s, "RaggedTensorFromVariant", TN_LIST(packed), attrs, levels + 1, parts);
}

static tn_tensor *packed_rows(void) {
  return pack(TN_LIST(VECTOR(0, 2, 2, 3), VECTOR(0, 1, 3, 4), INTS(TN_SHAPE(4), 5, 6, 7, 8)), true);
}

Test(ragged_variants, rows_are_packed_picked_and_put_together) {
  tn_tensor *parts[3];
  assert_ok(unpack(tn_gather(s, packed_rows(), VECTOR(2, 1, 0), 0), 2, parts));
  assert_same(parts[0], VECTOR(0, 1, 1, 3));
  assert_same(parts[1], VECTOR(0, 1, 2, 4));
  assert_same(parts[2], INTS(TN_SHAPE(4), 8, 5, 6, 7));
  assert_ok(unpack(tn_gather(s, packed_rows(), INT(0), 0), 1, parts));
  assert_same(parts[0], VECTOR(0, 1, 3));
  assert_same(parts[1], INTS(TN_SHAPE(3), 5, 6, 7));
  assert_error(unpack(packed_rows(), 1, parts), "element 0 is not a ragged tensor of int32 with 0 levels");
}

Test(ragged_variants, dense_rows_become_a_ragged_tensor) {
  tn_tensor *rows[] = {pack(TN_LIST(INTS(TN_SHAPE(2), 1, 2)), false), pack(TN_LIST(INTS(TN_SHAPE(1), 3)), false)};
  tn_tensor *parts[2];
  assert_ok(unpack(APPLY("Pack", rows[0], rows[1]), 1, parts));
  assert_same(parts[0], VECTOR(0, 2, 3));
  assert_same(parts[1], INTS(TN_SHAPE(3), 1, 2, 3));
}

static tn_status there_and_back(void) {
  tn_tensor *parts[3];
  return unpack(packed_rows(), 2, parts);
}

Test(ragged_variants, survive_each_failed_allocation) { cr_assert_gt(fail_each_allocation(there_and_back), 5); }
