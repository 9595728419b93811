/* Size limits, full disks, kills and crashes. */
#include "recorded.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TENON_SUITE(limits);

static tn_recording *record_loop(tn_recorder_options options, int turns) {
  tn_graph *graph = counting_graph();
  take t = start_take("loop.tnr", options);
  assert_same(tn_graph_apply(s, graph, TN_LIST(number(turns))), number(turns));
  tn_recording *recording = finish_take(t);
  if (options.max_bytes) cr_assert_leq(read_file(t.path).length, options.max_bytes);
  return recording;
}

/* Checks that each step of the loop has its right value, and returns the turn of the last. */
static int64_t check_steps(tn_recording *recording) {
  int64_t turn = -1;
  for (const tn_recorded_op *op; (op = next_op(recording));) {
    assert_made(tn_recording_json(s, recording, 1));
    if (strcmp(op->op_type, "AddV2") != 0) continue;
    cr_assert(turn < 0 || op->turn == turn + 1);
    turn = op->turn;
    cr_assert_eq(tn_tensor_number(tn_recording_tensor(s, recording, op->inputs[1]), 0), 1);
    cr_assert_eq(tn_tensor_number(tn_recording_tensor(s, recording, op->outputs[0]), 0), (double)turn + 1);
  }
  return turn;
}

Test(limits, a_long_loop_stops_at_the_limit_and_says_what_was_dropped) {
  uint64_t total = tn_recording_describe(record_loop(OPTIONS(), 1000))->op_count;
  tn_recording *recording = record_loop(OPTIONS(.max_bytes = 20000), 1000);
  const tn_recording_info *info = tn_recording_describe(recording);
  cr_assert(info->is_full && !info->is_cut && info->dropped_first == 0 && info->running_count == 0);
  cr_assert_eq(info->op_count + info->dropped_later, total);
  cr_assert_gt(check_steps(recording), 10);
  command_result shown = run_command(BUILD_DIR "/tenon show %s", info->path);
  assert_holds(shown.out, "size limit of 20000 bytes");
  assert_holds(shown.out, "ops were dropped");
}

Test(limits, a_long_loop_keeps_its_last_ops_with_all_that_they_need) {
  uint64_t total = tn_recording_describe(record_loop(OPTIONS(), 1000))->op_count;
  for (uint64_t limit = 4096; limit < 3000000; limit = limit * 3 + 1) {
    tn_recording *recording = record_loop(OPTIONS(.max_bytes = limit, .keep_last = true), 1000);
    const tn_recording_info *info = tn_recording_describe(recording);
    cr_assert(!info->is_full && !info->is_cut && info->dropped_later == 0);
    cr_assert_eq(info->dropped_first + info->op_count, total);
    if (limit < 100000) cr_assert_gt(info->dropped_first, 0);
    cr_assert_eq(check_steps(recording), 999);
  }
}

Test(limits, a_value_too_large_for_the_ring_keeps_its_health) {
  take t = start_take("run.tnr", OPTIONS(.max_bytes = 8192, .keep_last = true));
  assert_made(tn_negate(s, random_tensor(TN_FLOAT32, TN_SHAPE(5000), 1, 2)));
  const tn_recorded_value *value = next_op(finish_take(t))->outputs[0];
  cr_assert(value->has_health && !value->has_data);
}

Test(limits, an_op_too_large_for_the_ring_is_counted_as_dropped) {
  char name[3000] = {0};
  memset(name, 'n', sizeof name - 1);
  take t = start_take("run.tnr", OPTIONS(.max_bytes = 4096, .keep_last = true));
  assert_made(tn_exp(s, tn_negate(named(s, name), tn_abs(s, number(1)))));
  const tn_recording_info *info = tn_recording_describe(finish_take(t));
  cr_assert(info->op_count == 2 && info->dropped_later == 1);
}

Test(limits, large_values_of_odd_sizes_read_back_from_both_layouts) {
  for (int ring = 0; ring < 2; ring++) {
    take t = start_take("run.tnr", OPTIONS(.max_bytes = ring ? 12 << 20 : 0, .keep_last = ring));
    enum { COUNT = 24 };
    tn_tensor *values[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
      int64_t length = (int64_t)random_below(i % 3 ? 2000000 : 40000);
      uint8_t *bytes = malloc((size_t)length + 1);
      for (int64_t j = 0; j < length; j++) bytes[j] = (uint8_t)(j * 31 + j / 251 + (int64_t)i);
      values[i] = tn_tensor_copy(s, TN_UINT8, TN_SHAPE(length), bytes);
      write_op(t, "Bytes", "", values[i]);
      free(bytes);
    }
    tn_recording *recording = finish_take(t);
    uint64_t last = 0;
    for (const tn_recorded_op *op; (op = next_op(recording)); last = op->index) {
      tn_tensor *read = tn_recording_tensor(s, recording, op->outputs[0]);
      assert_made(read);
      cr_assert_eq(memcmp(tn_tensor_data(read), tn_tensor_data(values[op->index]), tn_tensor_count(read)), 0);
    }
    cr_assert_eq(last, COUNT - 1);
  }
}

/* The limit on a file's size stands in for a full disk; unheeded, it would end the process with SIGXFSZ. */
Test(limits, a_full_disk_is_an_error_and_leaves_a_readable_file) {
  for (int64_t length = 1; length <= 10000; length *= 100) {
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){200000, old.rlim_max});
    take t = start_take("run.tnr", OPTIONS());
    tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(length), 1, 2);
    uint64_t done = 0;
    tn_scope_clear_error(s);
    while ((x = tn_negate(s, x))) done++;
    assert_last_error(tn_error_code(s) == TN_IO_ERROR, "run.tnr", "File too large");
    tn_callback_remove(s, t.watcher);
    tn_recorder_close(s, t.recorder);
    setrlimit(RLIMIT_FSIZE, &old);
    const tn_recording_info *info = tn_recording_describe(open_recording(t.path));
    cr_assert(!info->is_cut && done > 1);
    cr_assert_eq(info->op_count, done);
  }
}

static float die(float signal_number) {
  signal((int)signal_number, SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  raise((int)signal_number);
  return 0;
}

static void await_signal(pid_t child, int signal_number) {
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == signal_number);
}

Test(limits, show_names_the_host_call_in_which_the_process_died) {
  const int signals[] = {SIGKILL, SIGSEGV};
  const char *path = scratch_path("run.tnr");
  tn_host *host = tn_host_new(s, "float die(float signal_number)", TN_CODE(die), NULL, NULL);
  for (int i = 0; i < 2; i++) {
    pid_t child = fork();
    if (child == 0) {
      tn_recorder_attach(s, tn_recorder_new(s, path, NULL));
      tn_tensor *x = tn_abs(named(s, "second"), tn_negate(s, number(signals[i])));
      tn_host_apply(named(s, "fatal"), host, TN_LIST(x));
      _exit(0);
    }
    await_signal(child, signals[i]);
    tn_recording *recording = open_recording(path);
    const tn_recording_info *info = tn_recording_describe(recording);
    cr_assert(info->is_cut && info->op_count == 2 && info->running_count == 1);
    const tn_recorded_op *op = tn_recording_running(s, recording, 0);
    assert_same(tn_recording_tensor(s, recording, op->inputs[0]), number(signals[i]));

    command_result shown = run_command(BUILD_DIR "/tenon show %s", path);
    cr_assert_eq(shown.status, 0);
    assert_holds(shown.out, "second");
    assert_holds(shown.out, "cut short");
    assert_holds(shown.out, "still running: fatal (HostCall, host function die)");
  }
}

Test(limits, a_kill_at_any_moment_leaves_whole_records) {
  const char *path = scratch_path("run.tnr");
  tn_graph *graph = counting_graph();
  for (int round = 0; round < 12; round++) {
    unlink(path);
    pid_t child = fork();
    if (child == 0) {
      tn_recorder_options options = OPTIONS(.max_bytes = round % 4 ? 30000 : 300000, .keep_last = round % 4);
      tn_recorder_attach(s, tn_recorder_new(s, path, &options));
      tn_graph_apply(s, graph, TN_LIST(number(INFINITY)));
      _exit(0);
    }
    while (access(path, F_OK) != 0 && waitpid(child, NULL, WNOHANG) == 0) usleep(100);
    usleep((useconds_t)random_below(1000));
    kill(child, SIGKILL);
    await_signal(child, SIGKILL);
    tn_recording *recording = open_recording(path);
    cr_assert(tn_recording_describe(recording)->is_cut);
    check_steps(recording);
  }
}
