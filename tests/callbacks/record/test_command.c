/* Recording, replay, show, diff and export through the command. */
#include "recorded.h"

TENON_SUITE(command);

#define TENON BUILD_DIR "/tenon "
#define RUN TENON "run examples/entropy.pbtxt "
#define GOOD "--input 'scores=[0.5, 1, 2]' "
#define BAD "--input 'scores=[0.5, 11, 2]' "
#define BIND "--bind 'pyfunc_0=libm.so.6:stateless float erfcf(float x)' "

#define assert_exit(result, code) cr_assert_eq((result).status, code, "%s%s", (result).out, (result).err)

static const char *record(const char *name, const char *options) {
  const char *path = scratch_path(name);
  command_result result = run_command(RUN BIND "%s --record %s", options, path);
  assert_exit(result, 0);
  return path;
}

Test(command, replays_with_no_bindings_and_to_the_same_recording) {
  const char *options[] = {GOOD, GOOD "--as-planned", GOOD "--repeat 3", GOOD "--watch '^(p|terms)$'"};
  for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
    const char *first = record("first.tnr", options[i]), *second = scratch_path("second.tnr");
    command_result result = run_command(RUN "%s --replay %s --record %s", options[i], first, second);
    assert_exit(result, 0);
    result = run_command(TENON "diff %s %s", first, second);
    assert_exit(result, 0);
    assert_holds(result.out, "paired ops agree");
  }
}

Test(command, replay_refuses_other_inputs_and_another_model) {
  const char *path = record("run.tnr", GOOD), *other = scratch_path("other.pbtxt");
  command_result result = run_command(RUN BAD "--replay %s", path);
  assert_exit(result, 1);
  assert_holds(result.err, "call 1 of 'p'");
  assert_holds(result.err, "has 11 at element [1], where the recording has 1");

  const char *changes[] = {"s/\"p\"/\"q\"/", "s/terms/parts/", "s/\"Log\"/\"Exp\"/"};
  for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
    result = run_command("sed '%s' examples/entropy.pbtxt > %s; " TENON "run %s " GOOD "--replay %s", changes[i], other,
                         other, path);
    assert_exit(result, 1);
    assert_holds(result.err, "run.tnr' is of another model");
  }
  result = run_command(RUN GOOD "--output log_p --replay %s", path);
  assert_exit(result, 0);
}

Test(command, check_numerics_keeps_the_recording_of_the_failed_run) {
  const char *path = scratch_path("run.tnr");
  command_result result = run_command(RUN BIND BAD "--check-numerics --record %s", path);
  assert_exit(result, 1);
  assert_holds(result.err, "'terms'");
  assert_holds(result.err, "element [1]");
  result = run_command(TENON "show %s", path);
  assert_holds(result.out, "[1 NaN]");
  assert_holds(result.out, "failed: ");
  cr_assert_null(strstr(result.out, "cut short"));

  assert_holds(run_command(RUN BIND BAD "--check-numerics=all").err, "'log_p'");
  assert_holds(run_command(RUN BIND BAD "--check-numerics --watch-type Sum").err, "was handed a NaN");
  assert_holds(run_command(RUN BIND "--input 'scores=[nan]' --check-numerics").err, "was fed a NaN");
}

Test(command, a_run_that_does_not_start_keeps_an_older_recording) {
  const char *path = record("run.tnr", GOOD);
  tn_string before = read_file(path);
  cr_assert_eq(run_command(RUN GOOD "--record %s", path).status, 1);
  cr_assert_eq(run_command(RUN BIND GOOD "--watch '(' --record %s", path).status, 1);
  cr_assert_eq(memcmp(read_file(path).bytes, before.bytes, before.length), 0);
  assert_holds(run_command(RUN BIND GOOD "--watch nothing --record %s", path).err, "no node matches --watch");
}

Test(command, a_crash_in_a_host_function_leaves_its_name) {
  const char *path = scratch_path("run.tnr");
  cr_assert_neq(run_command(RUN GOOD "--bind 'p=libc.so.6:float abort(float x)' --record %s", path).status, 0);
  command_result result = run_command(TENON "show %s --json", path);
  assert_exit(result, 0);
  assert_holds(result.out, "\"op_type\": \"Placeholder\", \"name\": \"scores\"");
  assert_holds(result.err, "cut short");
  assert_holds(result.err, "still running: p (PyFunc, host function abort)");
}

Test(command, diff_names_the_first_op_then_the_largest_errors_then_the_unpaired) {
  const char *first = record("first.tnr", GOOD);
  const char *second = record("second.tnr", "--input 'scores=[0.5, 1, 2.001]' --output total");
  command_result result = run_command(TENON "diff %s %s", first, second);
  assert_exit(result, 1);
  assert_holds(result.out, "first difference: scores (Placeholder)");
  assert_holds(result.out, "element [2]: 2 against 2.001");
  assert_holds(strstr(result.out, "largest errors:"), "log_p (Log)");
  assert_holds(result.out, "first.tnr:\n  entropy (Neg)\n");
  second = record("second.tnr", "--input 'scores=[0.5, 1, 2.001]'");
  cr_assert_eq(run_command(TENON "diff %s %s --tolerance 0.01", first, second).status, 0);
}

Test(command, show_has_a_profile_only_with_times) {
  cr_assert_null(strstr(run_command(TENON "show %s", record("run.tnr", GOOD)).out, "profile"));
  const char *out =
      run_command(TENON "show %s", record("run.tnr", GOOD "--record-times --record-level structure --repeat 5")).out;
  assert_holds(out, "profile by op type");
  assert_holds(strstr(out, "profile by node"), "log_p");
  assert_holds(out, "-- call 5");
}

Test(command, show_keeps_a_name_from_the_terminal_and_refuses_other_files) {
  take t = start_take("run.tnr", OPTIONS());
  write_op(t, "Odd\a", "\033[2J\n", number(1));
  finish_take(t);
  assert_holds(run_command(TENON "show %s", t.path).out, "\\x1b[2J\\x0a  Odd\\x07");
  command_result result = run_command(TENON "show examples/entropy.pbtxt");
  assert_exit(result, 1);
  assert_holds(result.err, "'examples/entropy.pbtxt' is not a recording");
  cr_assert_eq(run_command(TENON "export %s out", t.path).status, 2);
}

/* Loading such a variable adds a node that the file does not have. */
Test(command, replays_a_run_that_fetches_from_inside_a_function) {
  const char *run = TENON "run tests/formats/models/branches --input k=1 --input 'x=[[1, 2, 3]]' --output signed "
                          "--output StatefulPartitionedCall/StatefulPartitionedCall/Sum";
  const char *path = scratch_path("run.tnr");
  command_result recorded = run_command("%s --record %s", run, path);
  assert_exit(recorded, 0);
  command_result replayed = run_command("%s --replay %s", run, path);
  assert_exit(replayed, 0);
  cr_assert_str_eq(replayed.out, recorded.out);
}

Test(command, replays_a_model_with_a_first_generation_variable) {
  static const char text[] =
      "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
      "node { name: 'v' op: 'VariableV2' attr { key: 'dtype' value { type: DT_FLOAT } }"
      "       attr { key: 'shape' value { shape {} } } }"
      "node { name: 'set' op: 'Assign' input: 'v' input: 'x' attr { key: 'T' value { type: DT_FLOAT } } }"
      "node { name: 'y' op: 'Neg' input: 'set' attr { key: 'T' value { type: DT_FLOAT } } }";
  const char *model = scratch_path("model.pbtxt"), *path = scratch_path("run.tnr");
  write_file(model, text, strlen(text));
  command_result result = run_command(TENON "run %s --input x=2 --record %s", model, path);
  assert_exit(result, 0);
  result = run_command(TENON "run %s --input x=2 --replay %s", model, path);
  assert_exit(result, 0);
  assert_holds(result.out, "-2");
}
