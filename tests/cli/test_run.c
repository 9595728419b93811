#include "command.h"

#include <stdlib.h>
#include <unistd.h>

TENON_SUITE(run);

#define SUMS "tests/cli/sums.pbtxt "
#define HOSTED "tests/cli/hosted.pbtxt "
#define DEMO_FILTER                                                                                                    \
  BUILD_DIR "/examples/demo/libtones.so:stateless void tone_levels(int n, const float x[n], float y[8])"
#define DEMO "examples/demo/dial.pb --input audio=examples/demo/call.npy --bind 'PyFunc=" DEMO_FILTER "' "

Test(run, prints_the_outputs_that_are_asked_for) {
  command_result result = tenon("run " SUMS "--input 'a=[[1, 2], [3, 4]]' --input=b=0.5 --output sum");
  cr_assert_str_eq(result.out, "sum: float32 [2, 2]\n[[1.5, 2.5],\n [3.5, 4.5]]\n", "%s", result.err);
  cr_assert_str_empty(result.err);
  assert_exit(tenon("run " SUMS "--input 'a=[[1, 2]]' --input b=1"), 0, "sum:", "a/twice:", "a_twice:");
}

Test(run, a_csv_file_takes_its_input_s_type_and_shape) {
  assert_exit(tenon("run " SUMS "--input a=%s --output a/twice", scratch_text("a.csv", "1,2\n")), 0,
              "float32 [1, 2]\n[[2, 4]]");
}

Test(run, saves_under_plain_names) {
  assert_exit(tenon("run " SUMS "--input 'a=[[1, 2]]' --output a/twice:0 --save %s", scratch_path("out")), 0,
              "[[2, 4]]");
  assert_same(tn_npy_load(s, scratch_path("out/a_twice_0.npy")), tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 2, 4));
  assert_exit(tenon("run " SUMS "--input 'a=[[1, 2]]' --input b=1 --save %s", scratch_path("none")), 1, "'a/twice'",
              "'a_twice'", "both");
  cr_assert_neq(access(scratch_path("none"), F_OK), 0);
}

Test(run, bad_inputs_are_named) {
  assert_exit(tenon("run absent.pb"), 1, "absent.pb");
  assert_exit(tenon("run " SUMS), 1, "--input a=VALUE    (float32 [?, 2])", "--input b=VALUE");
  assert_exit(tenon("run " SUMS "--input a=1 --input a=2"), 1, "'a'", "twice");
  assert_exit(tenon("run " SUMS "--input 'a=[[1, 2, 3]]' --input b=1"), 1, "'a'", "[1, 3]", "[?, 2]");
  assert_exit(tenon("run " SUMS "--input 'a=\"x\"' --input b=1"), 1, "input 'a'", "float32");
  assert_exit(tenon("run " SUMS "--output sun"), 1, "'sun'", "'sum'");
  assert_ok(tn_npy_save(s, tensor_of(TN_FLOAT64, TN_SCALAR, 1), scratch_path("b.npy")));
  assert_exit(tenon("run " SUMS "--input b=%s", scratch_path("b.npy")), 1, "'b'", "float32", "float64");
}

Test(run, an_unbound_node_is_named_and_runs_once_bound) {
  assert_exit(tenon("run " HOSTED "--input x=-3 --output y"), 1, "'y'", "pyfunc_3", "--bind");
  assert_exit(tenon("run " HOSTED "--input x=-3 --output y --bind 'pyfunc_3=libc.so.6:int abs(int)'"), 0, "\n3\n");
  assert_exit(tenon("run " HOSTED "--bind 'pyfunc_4=libc.so.6:int abs(int)'"), 1, "pyfunc_4");
  assert_exit(tenon("run " HOSTED "--bind y=abs"), 1, "TARGET=LIBRARY:PROTOTYPE");
}

Test(run, bindings_come_from_a_file_and_the_command_line_wins) {
  const char *file = scratch_text("bindings", "\xef\xbb\xbf# y = a comment\r\n\r\n"
                                              " y = libc.so.6 : int toupper(unused int x, int c = '#') # gives 35\r\n");
  assert_exit(tenon("run " HOSTED "--input x=-3 --output y --bindings %s", file), 0, "\n35\n");
  assert_exit(tenon("run " HOSTED "--input x=-3 --output y --bind 'y=libc.so.6:int abs(int)' --bindings %s", file), 0,
              "\n3\n");
  assert_exit(tenon("run " HOSTED "--bindings %s", scratch_text("bad", "\ny=libc.so.6:int absent(int)")), 1, "line 2",
              "absent");
}

Test(run, a_target_runs_for_its_effect) {
  command_result result = tenon("run " HOSTED "--target y --bind 'y=libc.so.6:int putchar(int c)'");
  assert_exit(result, 1, "--input x=VALUE");
  result = tenon("run " HOSTED "--input x=33 --output x --target y --repeat 3 --bind 'y=libc.so.6:int putchar(int c)'");
  cr_assert_str_eq(result.out, "!!!x: int32 []\n33\n", "%s", result.err);
}

Test(run, a_target_alone_runs_nothing_else) {
  const char *model =
      scratch_text("m.pbtxt", "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: 1 } } }"
                              "node { name: 'greet' op: 'Greet' }");
  command_result result = tenon("run %s --target greet --bind 'Greet=libc.so.6:void putchar(int c = 33)'", model);
  cr_assert(result.status == 0 && strcmp(result.out, "!") == 0, "%s%s", result.out, result.err);
}

Test(run, a_crash_names_the_function_and_the_node) {
  assert_exit(tenon("run " HOSTED "--input x=11 --output y --bind 'y=libc.so.6:int raise(int)'"), 1,
              "host function 'raise' at node 'y'", "SIGSEGV");
}

Test(run, an_interrupt_cancels) {
  assert_exit(tenon("run " HOSTED "--input x=2 --output y --bind 'y=libc.so.6:int raise(int)' --repeat 1000000000"), 1,
              "cancelled");
}

Test(run, the_demo_model_reads_its_call_on_any_threads) {
  const char *keys = "[\"4\", \"4\", \"4\", \" \", \"2\", \"2\", \"2\", \" \", \"#\", \"#\", \"#\", \" \"]";
  assert_exit(tenon("run " DEMO), 0, keys);
  assert_exit(tenon("run " DEMO "--threads 3 --check-hosts"), 0, keys);
  assert_exit(tenon("run " DEMO "--output frames"), 0, "float32 [12, 200]", ", ..., ");
}

Test(run, progress_shows_on_a_terminal_alone) {
  const char *slow = TENON "call libc.so.6 \"int usleep(unsigned t)\" 300000 --repeat 3";
  assert_exit(run_command("script -qec '%s' /dev/null </dev/null", slow), 0, "calling: ", " of 3");
  cr_assert_str_empty(run_command("%s", slow).err);
}

Test(run, bench_ends_with_the_median) {
  for (const char **model = (const char *[]){DEMO, SUMS "--input 'a=[[1, 2]]' --input b=1", NULL}; *model; model++) {
    command_result result = tenon("bench %s --repeat 20", *model);
    assert_exit(result, 0, "calls   20\n", "p99 ", "max ");
    char *unit;
    cr_assert_gt(strtol(strstr(result.out, "median\n") + strlen("median\n"), &unit, 10), 0);
    cr_assert_str_eq(unit, " ns\n");
  }
}

Test(run, bench_profiles_the_fused_steps_with_their_shapes_and_work) {
  const char *model = scratch_text(
      "layer.pbtxt", "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }\n"
                     "node { name: 'w' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT } }\n"
                     "  attr { key: 'value' value { tensor { dtype: DT_FLOAT\n"
                     "  tensor_shape { dim { size: 3 } dim { size: 500 } } float_val: 1 } } } }\n"
                     "node { name: 'product' op: 'MatMul' input: 'x' input: 'w' }\n"
                     "node { name: 'y' op: 'Relu' input: 'product' }\n"
                     "node { name: 'z' op: 'Einsum' input: 'y' input: 'w' attr { key: 'equation' value {\n"
                     "  s: '...j,kj->...k' } } }\n");
  command_result result = tenon("bench %s --input 'x=[[1, 2, 3], [4, 5, 6]]' --profile --repeat 3", model);
  assert_exit(result, 0, " steps take ", " do 0.012 MFLOP", " 1  _FusedProduct\n", "-> [2, 500]  y\n");
  cr_assert_lt(strstr(result.out, "steps  op"), strstr(result.out, "runs  op"));
  cr_assert_null(strstr(result.out, "Relu"));
}

Test(run, info_lists_what_to_feed_and_bind) {
  assert_exit(tenon("info " SUMS), 0, "5 nodes", "input   a        float32 [?, 2]", "2  AddV2");
  assert_exit(tenon("info " HOSTED), 0, "# host node y: PyFunc pyfunc_3 (int32) -> (int32)\n",
              "=LIBRARY:", "# missing op odd\\x1b[2J\"\\xff: Mystery");
  assert_exit(tenon("info " HOSTED "--json"), 0, "\"token\": \"pyfunc_3\"", "\"name\": \"odd\\u001b[2J\\\"\\u00ff\"",
              "\"Mystery\": 1");
  assert_exit(tenon("info " SUMS "--json"), 0, "\"shape\": [null, 2]", "\"shape\": null");
  assert_exit(tenon("info " HOSTED "--dot"), 0, "digraph");
}

Test(run, control_characters_from_a_file_are_escaped) {
  command_result unbound = tenon("run " HOSTED "--input x=1");
  assert_exit(unbound, 1, "Mystery", "odd\\x1b");
  command_result bound = tenon("run " HOSTED "--input x=1 --bind 'y=:int abs(int)' --bind 'Mystery=:int abs(int)'");
  assert_exit(bound, 0, "odd\\x1b");
  cr_assert(!strchr(unbound.err, '\033') && !strchr(bound.out, '\033') && !strchr(tenon("info " HOSTED).out, '\033'));
}

Test(run, direction_marks_and_stray_bytes_reach_no_output) {
#define ODD "a\\302\\233\\342\\200\\256\\377/z"
  const char *model = scratch_text("odd.pbtxt", "node { name: '" ODD "' op: 'Const' attr { key: 'dtype' value { type: "
                                                "DT_STRING } } attr { key: 'value' value { tensor { dtype: DT_STRING "
                                                "string_val: '" ODD "' } } } }");
  const char *folder = scratch_path("saved"), *recording = scratch_path("odd.tnr");
  const command_result results[] = {tenon("run %s --save %s --record %s", model, folder, recording),
                                    tenon("info %s", model),
                                    tenon("info %s --json", model),
                                    tenon("info %s --dot", model),
                                    tenon("show %s", recording),
                                    run_command("ls %s", folder)};
  const char *const expected[] = {"a\\xc2\\x9b\\xe2\\x80\\xae\\xff/z", "a\\xc2\\x9b\\xe2\\x80\\xae\\xff/z",
                                  "a\\u009b\\u202e\\u00ff/z",          "a??\?/z",
                                  "a\\xc2\\x9b\\xe2\\x80\\xae\\xff/z", "a____z.npy"};
  for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
    assert_exit(results[i], 0, expected[i]);
    cr_expect_null(strpbrk(results[i].out, "\x9b\xae\xff"), "%s", results[i].out);
  }
}
