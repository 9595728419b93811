/* Small files and texts that stand for too much, through the library and through the command. */
#include "tests/formats/models.h"
#include "tests/limits/confined.h"
#include <stdio.h>
#include <stdlib.h>

TENON_SUITE(limited_files);

enum { VERY_DEEP = 20000 };

static void *run_model(void *path) {
  return tn_graph_apply(s, tn_model_signature(s, tn_model_load(s, path), NULL), TN_NO_TENSORS);
}

static void assert_command_refuses(const char *verb, const char *path, const char *reason) {
  char arguments[600];
  snprintf(arguments, sizeof arguments, "%s '%s'", verb, path);
  command_result result = confined_command(arguments);
  cr_assert(result.status > 0 && result.status < 126 && strstr(result.err, reason), "%s: status %d: %.600s", verb,
            result.status, result.err);
}

static const char *model_file(tn_string bytes) {
  const char *path = scratch_path("model.pb");
  write_file(path, bytes.bytes, bytes.length);
  return path;
}

static void assert_refused(tn_string model, const char *reason) {
  const char *path = model_file(model);
  assert_error(!confined(run_model, (void *)path), reason);
  assert_command_refuses("run", path, reason);
}

static void assert_text_refused(const char *text, const char *reason) {
  assert_refused((tn_string){strlen(text), text}, reason);
}

/* Prints `piece` with each number below `count` and the one after it, as its arguments 1$ and 2$. */
static tn_string numbered_text(const char *head, const char *piece, int count, const char *tail) {
  const char *path = scratch_path("numbered");
  FILE *file = fopen(path, "w");
  cr_assert_not_null(file);
  fputs(head, file);
  for (int i = 0; i < count; i++) fprintf(file, piece, i, i + 1);
  fprintf(file, tail, count);
  cr_assert_eq(fclose(file), 0);
  return read_file(path);
}

#define VECTOR(size) "tensor_shape { dim { size: " size " } }"
#define ONE CONSTANT("x", "DT_FLOAT", "float_val: 1")

Test(limited_files, a_tiny_file_cannot_claim_a_huge_constant) {
  assert_text_refused(CONSTANT("c", "DT_FLOAT", VECTOR("100000000000") " float_val: 1"), "max_bytes");
  assert_text_refused(CONSTANT("c", "DT_STRING", VECTOR("9000000000000000000")), "max_bytes");
  assert_text_refused(ONE CONSTANT("size", "DT_INT64", VECTOR("1") " int64_val: 100000000000")
                          NODE("y", "Fill", IN("size") IN("x") FLOATS ATTR("index_type", "type: DT_INT64")),
                      "max_bytes");
}

Test(limited_files, nor_many_large_ones) {
  assert_refused(numbered_text("", CONSTANT("c%1$d", "DT_FLOAT", VECTOR("100000000") " float_val: %2$d"), 100, ""),
                 "max_bytes");
}

Test(limited_files, nor_one_long_string_many_times) {
  assert_refused(nested_text("node { name: 'c' op: 'Const' " ATTR(
                                 "dtype", "type: DT_STRING") "attr { key: 'value' "
                                                             "value { tensor { dtype: DT_STRING " VECTOR(
                                                                 "1000000") " string_val: '",
                             "a", "", "", "' } } } }", 10000),
                 "max_bytes");
}

Test(limited_files, a_rank_past_the_limit_is_refused) {
  assert_refused(nested_text("node { name: 'c' op: 'Const' " ATTR(
                                 "dtype", "type: DT_FLOAT") "attr { key: 'value' "
                                                            "value { tensor { dtype: DT_FLOAT tensor_shape { ",
                             "dim { size: 1 } ", "", "", "} } } } }", TN_MAX_RANK + 1),
                 "max_rank");
  assert_text_refused(ONE CONSTANT("size", "DT_INT32", VECTOR("100000") " int_val: 1")
                          NODE("y", "Reshape", IN("x") IN("size") FLOATS),
                      "32 dimensions");
}

Test(limited_files, deeply_nested_text_is_refused) {
  assert_refused(
      nested_text("node { name: 'y' op: 'NoOp' ", "attr { key: 'f' value { func { ", "", "} } } ", "}", VERY_DEEP),
      "max_nesting");
}

/* Makes all that stands from `*start` to `end` a field of a message, by writing in front of it. */
static void enclose(char **start, const char *end, int field) {
  size_t length = (size_t)(end - *start);
  *start -= 4;
  memcpy(*start,
         (char[]){(char)(field << 3 | 2), (char)(length | 128), (char)(length >> 7 | 128), (char)(length >> 14)}, 4);
}

/* An attr's function has attrs of its own. Tenon's schema leaves them out, so they are passed over at any depth. */
Test(limited_files, deeply_nested_messages_are_not_followed) {
  static char bytes[VERY_DEEP * 12 + 100];
  static const char node[] = "\x0a\x01y\x12\x04Nope";
  char *end = bytes + sizeof bytes, *start = end;
  for (int i = 0; i < VERY_DEEP; i++) {
    enclose(&start, end, 10);
    enclose(&start, end, 2);
    enclose(&start, end, 2);
  }
  *start = 5 << 3 | 2; /* the outermost attr is the node's */
  start -= sizeof node - 1;
  memcpy(start, node, sizeof node - 1);
  enclose(&start, end, 1);
  assert_refused((tn_string){(size_t)(end - start), start}, "Nope");
}

#define CALL_FIRST ONE NODE("y", "PartitionedCall", IN("x") CALL_OF("f0"))
#define LAST_FUNCTION FUNCTION("f%d", "n:y:0", STEP("n", "Neg", IN("a") FLOATS))
#define CALL_NEXT(name, input) STEP(name, "PartitionedCall", IN(input) CALL_OF("f%2$d"))
#define BRANCH_TO_NEXT                                                                                                 \
  STEP("c", "If",                                                                                                      \
       IN("a") IN("a") ATTR("Tcond", "type: DT_FLOAT") FLOAT_TO_FLOAT ATTR("then_branch", "func { name: 'f%2$d' }")    \
           ATTR("else_branch", "func { name: 'f%2$d' }"))

Test(limited_files, functions_nest_up_to_the_limit_and_no_further) {
  const char *piece = FUNCTION("f%1$d", "c:output:0", CALL_NEXT("c", "a"));
  int most = tn_context_get_options(context)->max_nesting;
  const char *path = model_file(numbered_text(CALL_FIRST, piece, most - 1, LAST_FUNCTION));
  assert_same(confined(run_model, (void *)path), scalar(-1));
  char arguments[600];
  snprintf(arguments, sizeof arguments, "run '%s' --record '%s'", path, scratch_path("run.tnr"));
  command_result result = confined_command(arguments);
  cr_assert(result.status == 0 && strstr(result.out, "-1"), "%s", result.err);
  assert_refused(numbered_text(CALL_FIRST, piece, most, LAST_FUNCTION), "max_nesting");
  assert_refused(numbered_text(CALL_FIRST, piece, 3000, LAST_FUNCTION), "max_nesting");
  assert_command_refuses("info", path, "max_nesting");
}

Test(limited_files, calls_that_double_at_each_level_are_refused) {
  const char *piece = FUNCTION("f%1$d", "c:output:0", CALL_NEXT("b", "a") CALL_NEXT("c", "b:output:0"));
  assert_refused(numbered_text(CALL_FIRST, piece, 40, LAST_FUNCTION), "max_nodes");
}

Test(limited_files, so_are_branches) {
  assert_refused(numbered_text(CALL_FIRST, FUNCTION("f%1$d", "c:output:0", BRANCH_TO_NEXT), 40, LAST_FUNCTION),
                 "max_nodes");
}

Test(limited_files, a_long_chain_needs_no_stack) {
  tn_string chain = numbered_text(CONSTANT("n0", "DT_FLOAT", "float_val: 3"), NODE("n%2$d", "Neg", IN("n%1$d") FLOATS),
                                  VERY_DEEP + 1, "");
  assert_same(confined(run_model, (void *)model_file(chain)), scalar(-3));
}

static void *read_literal(void *text) {
  return tn_literal_parse(s, ((tn_string *)text)->bytes, ((tn_string *)text)->length, NULL);
}

Test(limited_files, a_literal_nests_as_deep_as_a_tensor) {
  tn_string text = nested_text("", "[", "1", "]", "", TN_MAX_RANK);
  cr_assert_eq(tn_tensor_shape(confined(read_literal, &text)).rank, TN_MAX_RANK);
  text = nested_text("", "[", "1", "]", "", TN_MAX_RANK + 1);
  assert_error(!confined(read_literal, &text), "32 dimensions");
  text = nested_text("", "[", "1", "]", "", VERY_DEEP);
  assert_error(!confined(read_literal, &text), "32 dimensions");
  assert_command_refuses("call libm.so.6 'double erf(double x)'", nested_text("", "[", "1", "]", "", 200).bytes,
                         "32 dimensions");
}

static void *read_npy(void *path) { return tn_npy_load(s, path); }

Test(limited_files, an_array_cannot_claim_more_than_it_holds) {
  static const char *const shapes[] = {"(100000000000,)", "(900000000,)", "(4294967296, 4294967296)"};
  const char *path = scratch_path("x.npy");
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    char bytes[129] = "\x93NUMPY\1\0\x76\0";
    snprintf(bytes + 10, sizeof bytes - 10, "{'descr': '<f4', 'fortran_order': False, 'shape': %-65s }\n", shapes[i]);
    write_file(path, bytes, 128);
    assert_error(!confined(read_npy, (void *)path), "x.npy");
    cr_assert(tn_error_code(s) == TN_LIMIT_EXCEEDED || tn_error_code(s) == TN_DATA_LOSS, "%s", tn_error_message(s));
    assert_command_refuses("call libm.so.6 'float erff(float x)'", path, "x.npy");
  }
}

static void *declare(void *text) { return tn_host_declare(s, text); }

Test(limited_files, deeply_nested_prototypes_are_refused) {
  const tn_string texts[] = {nested_text("void f(int n, float y[", "(", "n", ")", "])", 10000),
                             nested_text("void f(int n, float y[", "- ", "n", "", "])", 10000),
                             nested_text("void f(int n, float y[", "min(n,", "n", ")", "])", 4000),
                             nested_text("void f(", "struct{", "int a", ";}b", ")", 3000),
                             nested_text("void f(", "void *h=m(", "int n=1", ")~d", ")", 2000)};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
    assert_error(!confined(declare, (void *)texts[i].bytes), "prototype");
}
