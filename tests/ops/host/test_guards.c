/* What the option check_hosts finds. */
#include "tests/ops/host/hosts.h"

static void open_checking(void) {
  open_context();
  reopen_context((tn_context_options){.check_hosts = true});
}

TestSuite(guards, .init = open_checking, .fini = close_context, .timeout = 120);

void write_at(float *x, int index) { x[index] = 7; }
float read_at(const float *x, int index) { return x[index]; }

static bool fails(const char *prototype, tn_list inputs) {
  return tn_host_call(s, open_host(NULL, prototype), inputs, TN_NO_ATTRS, 0, NULL) == TN_CHECK_FAILED;
}

Test(guards, a_write_outside_a_buffer_is_named) {
  assert_error(fails("void write_at(float y[3], int index)", TN_LIST(i32(TN_SHAPE(2), 2, 3))), "write_at", "[1]",
               "4 bytes past the end of 'y'");
  assert_error(fails("void write_at(scratch float w[3], int index = -1)", TN_NO_TENSORS), "before the start of 'w'");
  assert_error(fails("void write_at(short &e, int index = 0)", TN_NO_TENSORS), "2 bytes past the end of 'e'");
  assert_error(fails("void write_at(char text[8], int index = 500)", TN_NO_TENSORS), "'text'");
}

Test(guards, a_changed_input_is_named_and_the_tensor_is_spared) {
  tn_tensor *x = f32(TN_SHAPE(2), 1, 2);
  assert_error(fails("void write_at(const float x[n], int index = 1)", TN_LIST(x)), "write_at: it changed 'x'");
  assert_same(x, f32(TN_SHAPE(2), 1, 2));
  assert_error(fails("void write_at(const char *text, int index = 0)", TN_LIST(texts("tenon"))), "changed 'text'");
}

Test(guards, a_stateless_function_must_repeat_itself) {
  assert_error(fails("stateless int rand(void)", TN_NO_TENSORS), "rand is declared stateless");
  assert_error(fails("stateless float read_at(const float x[n], int n)", TN_LIST(f32(TN_SHAPE(2), 1, 2))), "outside");
  cr_assert_not(fails("int rand(void)", TN_NO_TENSORS));
}

Test(guards, sound_functions_give_their_results) {
  assert_same(apply(NULL, "stateless void write_at(inout float x[n], int index)", f32(TN_SHAPE(2), 1, 2),
                    i32(TN_SHAPE(2), 0, 1)),
              f32(TN_SHAPE(2, 2), 7, 2, 1, 7));
  assert_same(apply(LIBC, "stateless const char *strchr(const char *s, int c = 'n')", texts("tenon", "long tenon")),
              texts("non", "ng tenon"));
  assert_same(apply(LIBM, "stateless long double sqrtl(long double x)", f64(TN_SHAPE(2), 4, -1)),
              f64(TN_SHAPE(2), 2, __builtin_nan("")));
}
