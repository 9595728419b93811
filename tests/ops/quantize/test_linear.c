#include "tests/support/literals.h"
#include <math.h>

TENON_SUITE(linear);

SweptTest(linear, ties_go_to_even_and_the_rest_saturates) {
  GIVES("OnnxQuantizeLinear",
        TN_LIST(FLOAT32S("[1, 3, 5, -3, 1e30, -inf, nan]"), FLOAT32S("2"), literal(TN_UINT8, "[127]")), TN_NO_ATTRS,
        literal(TN_UINT8, "[127, 129, 129, 125, 255, 0, 0]"));
  GIVES("OnnxDequantizeLinear", TN_LIST(INT32S("[2147483647, 0]"), FLOAT32S("0.5"), INT32S("-1")), TN_NO_ATTRS,
        FLOAT32S("[1073741824, 0.5]"));
  return TN_OK;
}

static void check_random_use(tn_dtype dtype, double low, double high) {
  int64_t dims[3], scale_dims[3], axis = (int64_t)random_below(3), block = (int64_t)random_below(4);
  for (int i = 0; i < 3; i++) scale_dims[i] = dims[i] = 1 + (int64_t)random_below(i == 2 ? 70 : 4);
  if (block) scale_dims[axis] = (dims[axis] + block - 1) / block;
  tn_shape shape = {3, dims}, scale_shape = block ? (tn_shape){3, scale_dims} : (tn_shape){1, dims + axis};
  tn_tensor *x = random_tensor(TN_FLOAT32, shape, low - high, high - low);
  tn_tensor *scales = random_tensor(TN_FLOAT32, scale_shape, .5, 2),
            *zeros = random_tensor(dtype, scale_shape, low, high);
  tn_attrs attrs = TN_ATTRS(tn_attr_int("axis", axis - 3), tn_attr_int("block_size", block));
  tn_tensor *y = tn_op_apply(s, "OnnxQuantizeLinear", TN_LIST(x, scales, zeros), attrs);
  tn_tensor *back = tn_op_apply(s, "OnnxDequantizeLinear", TN_LIST(y, scales, zeros), attrs);
  assert_made(back);
  size_t wrong = 0;
  for (size_t i = 0; i < tn_tensor_count(x); i++) {
    int64_t place[] = {(int64_t)i / dims[2] / dims[1], (int64_t)i / dims[2] % dims[1], (int64_t)i % dims[2]};
    place[axis] /= block ? block : 1;
    size_t at = (size_t)(block ? (place[0] * scale_dims[1] + place[1]) * scale_dims[2] + place[2] : place[axis]);
    float scale = (float)tn_tensor_number(scales, at), zero = (float)tn_tensor_number(zeros, at);
    double level = fmin(fmax(rintf((float)tn_tensor_number(x, i) / scale) + zero, low), high);
    wrong += tn_tensor_number(y, i) != level || tn_tensor_number(back, i) != (float)(level - zero) * scale;
  }
  cr_assert_eq(wrong, 0, "%s, axis %d, blocks of %d", tn_dtype_name(dtype), (int)axis, (int)block);
}

Test(linear, axes_and_blocks_agree_with_a_plain_loop) {
  for (int round = 0; round < 2; round++) {
    if (round) reopen_context((tn_context_options){.size = sizeof(tn_context_options), .vectors = TN_VECTORS_PORTABLE});
    for (int i = 0; i < 25; i++) {
      check_random_use(TN_INT8, INT8_MIN, INT8_MAX);
      check_random_use(TN_UINT8, 0, UINT8_MAX);
      check_random_use(TN_INT16, INT16_MIN, INT16_MAX);
      check_random_use(TN_UINT16, 0, UINT16_MAX);
    }
  }
}

Test(linear, scales_must_fit) {
  tn_tensor *x = FLOAT32S("[[1, 2, 3]]"), *two = FLOAT32S("[1, 2]"), *zeros = literal(TN_INT8, "[0, 0]");
  assert_error(!tn_op_apply(s, "OnnxQuantizeLinear", TN_LIST(x, two, zeros), TN_NO_ATTRS), "scale", "[3]");
  assert_error(!tn_op_apply(s, "OnnxQuantizeLinear", TN_LIST(x, FLOAT32S("[1, 2, 3]"), zeros), TN_NO_ATTRS),
               "zero_point");
  assert_error(!tn_op_apply(s, "OnnxQuantizeLinear", TN_LIST(x, two, zeros), TN_ATTRS(tn_attr_int("axis", 2))), "axis");
}
