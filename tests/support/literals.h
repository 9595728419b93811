/* Tensors written as literals, for the tests of ops on strings. */
#ifndef TENON_TESTS_SUPPORT_LITERALS_H
#define TENON_TESTS_SUPPORT_LITERALS_H

#include "tests/support/support.h"
#include <string.h>
#include <tenon/kit.h>

static inline tn_tensor *literal(tn_dtype dtype, const char *text) {
  const tn_tensor *spec = tn_tensor_spec(s, dtype, TN_ANY_SHAPE, NULL);
  return spec ? tn_literal_parse(s, text, strlen(text), spec) : NULL;
}

/* As in TEXTS("['a', 'b']") and INT64S("[[1], [2]]"). */
#define TEXTS(text) literal(TN_STRING, text)
#define INT32S(text) literal(TN_INT32, text)
#define INT64S(text) literal(TN_INT64, text)
#define FLOAT32S(text) literal(TN_FLOAT32, text)

#define TYPE_LIST(name, ...)                                                                                           \
  tn_attr_list(name, TN_ATTR_TYPE, sizeof((tn_dtype[]){__VA_ARGS__}) / sizeof(tn_dtype), (tn_dtype[]){__VA_ARGS__})
#define NO_TYPES(name) tn_attr_list(name, TN_ATTR_TYPE, 0, NULL)

/* Runs an op and asserts all its outputs. It returns any failure, so that fail_each_allocation can drive it too. */
#define GIVES(op, inputs, attrs, ...) TN_TRY(check_outputs(__FILE__, __LINE__, op, inputs, attrs, TN_LIST(__VA_ARGS__)))

static inline tn_status check_outputs(const char *file, int line, const char *op, tn_list inputs, tn_attrs attrs,
                                      tn_list expected) {
  tn_tensor *outputs[16];
  for (size_t i = 0; i < expected.count; i++)
    if (!expected.items[i]) return tn_error_code(s);
  TN_TRY(tn_op_call(s, op, inputs, attrs, expected.count, outputs));
  for (size_t i = 0; i < expected.count; i++) check_close(file, line, outputs[i], expected.items[i], 0);
  return TN_OK;
}

/* A test whose body may use GIVES. It is run as it is, and then with each allocation failing in turn. */
#define SweptTest(suite, name)                                                                                         \
  static tn_status name(void);                                                                                         \
  Test(suite, name) {                                                                                                  \
    assert_ok(name());                                                                                                 \
    cr_assert_gt(fail_each_allocation(name), 0);                                                                       \
  }                                                                                                                    \
  static tn_status name(void)

#endif
