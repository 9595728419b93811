#include "executor/tensor/half.h"
#include "tests/support/support.h"
#include <math.h>
#include <pthread.h>

TENON_SUITE(tensor);

static void count_call(void *counter) { ++*(int *)counter; }

Test(tensor, every_type_has_a_name_and_a_size) {
  int types = 0;
  for (int dtype = -1; dtype < 40; dtype++) {
    if (!tn_dtype_size(dtype)) continue;
    cr_assert_eq(tn_dtype_named(tn_dtype_name(dtype)), (tn_dtype)dtype);
    types++;
  }
  cr_assert_eq(types, 18);
  cr_assert_eq(tn_dtype_named("float"), TN_NO_DTYPE);
}

Test(tensor, a_copy_does_not_follow_its_source) {
  float values[] = {1, 2, 3, 4, 5, 6};
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 3), values);
  values[0] = 9;
  assert_same(x, tensor_of(TN_FLOAT32, TN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6));
  cr_assert(isnan(tn_tensor_number(x, 6)));
}

Test(tensor, scalars_and_empty_tensors_are_ordinary) {
  tn_tensor *empty = tn_tensor_copy(s, TN_INT32, TN_SHAPE(3, 0), NULL);
  cr_assert_not_null(tn_tensor_data(empty));
  assert_shape(tn_add(s, empty, tn_tensor_scalar(s, TN_INT32, 1)), "[3, 0]");
}

Test(tensor, large_buffers_are_aligned) {
  for (int64_t count = 50; count < 5000; count += 333)
    cr_assert_eq((uintptr_t)tn_tensor_data(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(count), NULL)) % 64, 0);
}

Test(tensor, strings_hold_any_bytes) {
  char bytes[] = {'a', 0, 'b'};
  tn_tensor *x = tn_tensor_copy(s, TN_STRING, TN_SHAPE(2), (tn_string[]){{3, bytes}, {0, NULL}});
  bytes[0] = 'z';
  const tn_string *strings = tn_tensor_data(x);
  cr_assert_eq(strings[0].length, 3);
  cr_assert_arr_eq(strings[0].bytes, "a\0b", 4);
  cr_assert_str_empty(strings[1].bytes);
}

Test(tensor, a_scalar_must_fit_its_type) {
  cr_assert_eq(tn_tensor_number(tn_tensor_scalar(s, TN_INT8, -128), 0), -128);
  assert_error(!tn_tensor_scalar(s, TN_INT8, 128), "128", "int8");
  assert_error(!tn_tensor_scalar(s, TN_UINT64, 0x1p64), "uint64");
  assert_error(!tn_tensor_scalar(s, TN_INT32, 1.5), "1.5");
  assert_error(!tn_tensor_scalar(s, TN_INT32, NAN), "int32");
}

Test(tensor, bad_shapes_and_sizes_are_refused) {
  assert_error(!tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, -1), NULL), "[2, ?]");
  assert_error(!tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1LL << 40, 1LL << 40), NULL), "max_bytes");
  assert_error(!tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0, 1LL << 40, 1LL << 40), NULL), "max_bytes");
  assert_error(!tn_tensor_copy(s, 11, TN_SCALAR, NULL), "11");
  assert_error(!tn_tensor_copy(s, TN_RESOURCE, TN_SCALAR, NULL), "resource");
  reopen_context((tn_context_options){.max_bytes = 100, .max_rank = 2});
  assert_made(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(5, 5), NULL));
  assert_error(!tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(26), NULL), "100 bytes");
  assert_error(!tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 1, 1), NULL), "max_rank");
}

Test(tensor, wrapped_memory_is_shared_when_aligned_and_copied_when_not) {
  _Alignas(8) char bytes[13] = {0};
  int released = 0;
  memcpy(bytes, (float[]){1, 2, 3}, 12);
  tn_tensor *shared = tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(3), bytes, &released, count_call);
  cr_assert_eq(tn_tensor_data(shared), bytes);
  tn_tensor *view = tn_retain(tn_reshape(s, shared, TN_SHAPE(3, 1)));
  tn_scope_reset(s);
  assert_same(view, tensor_of(TN_FLOAT32, TN_SHAPE(3, 1), 1, 2, 3));
  cr_assert_eq(released, 0);
  tn_release(view);
  cr_assert_eq(released, 1);

  memmove(bytes + 1, bytes, 12);
  tn_tensor *copied = tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(3), bytes + 1, &released, count_call);
  cr_assert_eq(released, 2);
  assert_same(copied, tensor_of(TN_FLOAT32, TN_SHAPE(3), 1, 2, 3));
  assert_error(!tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(-3), bytes, &released, count_call), "negative");
  tn_scope_reset(s);
  cr_assert_eq(released, 3);
}

Test(tensor, every_float16_survives_a_round_trip_and_ties_go_to_even) {
  for (uint32_t bits = 0; bits < 0x10000; bits++) {
    float value = tn_float16_to_float((uint16_t)bits);
    if (isnan(value) ? (bits & 0x7fff) <= 0x7c00 : tn_float_to_float16(value) != bits) cr_assert_fail("0x%x", bits);
    if ((bits & 0x7fff) >= 0x7bff) continue;
    float middle = (value + tn_float16_to_float((uint16_t)(bits + 1))) / 2;
    if (tn_float_to_float16(middle) != bits + (bits & 1)) cr_assert_fail("between 0x%x and the next", bits);
  }
  cr_assert_eq(tn_float_to_float16(65519.f), 0x7bff);
  cr_assert_eq(tn_float_to_float16(65520.f), 0x7c00);
  cr_assert_eq(tn_float_to_bfloat16(1.00390625f), 0x3f80);
  cr_assert(isnan(tn_bfloat16_to_float(tn_float_to_bfloat16(tn_bits_float(0x7f800001)))));
}

static void *release_elsewhere(void *tensor) {
  tn_release(tensor);
  return NULL;
}

Test(tensor, a_retained_tensor_outlives_its_scope_and_crosses_threads) {
  tn_scope *other = tn_scope_new(context);
  tn_tensor *x = tn_retain(tn_tensor_scalar(other, TN_INT32, 7));
  tn_scope_free(other);
  cr_assert_eq(tn_tensor_number(tn_add(s, x, x), 0), 14);
  pthread_t thread;
  pthread_create(&thread, NULL, release_elsewhere, x);
  pthread_join(thread, NULL);
}

Test(tensor, a_million_ops_leave_memory_flat) {
  size_t held = 0;
  for (int i = 0; i < 500000; i++) {
    tn_tensor *x = tn_tensor_scalar(s, TN_INT32, i);
    if (tn_tensor_number(tn_add(s, x, tn_add(s, x, x)), 0) != 3 * i) cr_assert_fail("%d", i);
    tn_scope_reset(s);
    if (!i) held = allocated_bytes();
  }
  cr_assert_eq(allocated_bytes(), held);
}
