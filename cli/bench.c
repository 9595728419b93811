#include "profile.h"
#include "session.h"

#include <inttypes.h>
#include <string.h>

enum {
  WARM_UP_NS = 100000000,
  TIMING_NS = 500000000,
  WARM_UP_CALLS = 2,
  LEAST_TIMED_CALLS = 10,
  MOST_TIMED_CALLS = 1000000
};

static bool wants_profile;

static const cli_option bench_options[] = {
    {"--profile", NULL, CLI_FLAG, &wants_profile, .help = "print the planned steps by time, with shapes and GFLOP/s"},
    {0}};

typedef struct timing {
  cli_session *session;
  tn_buffer *buffers; /* NULL unless every output is numeric and of a fixed shape */
  size_t count;
  uint64_t *times;
  cli_profile *profile; /* NULL unless it is wanted */
} timing;

static void free_buffers(timing *timed) {
  for (size_t i = 0; timed->buffers && i < timed->session->output_names.count; i++) free(timed->buffers[i].data);
  free(timed->buffers);
}

/* A program that cares for speed passes its own buffers where it can. */
static void make_buffers(timing *timed) {
  tn_ports ports = tn_graph_outputs(timed->session->graph);
  for (size_t i = 0; i < ports.count; i++) {
    tn_dtype dtype = tn_tensor_dtype(ports.items[i].spec);
    if (!tn_tensor_count(ports.items[i].spec) || dtype == TN_STRING || dtype == TN_RESOURCE || dtype == TN_VARIANT)
      return;
  }
  timed->buffers = must_have(calloc(ports.count + 1, sizeof *timed->buffers));
  for (size_t i = 0; i < ports.count; i++) {
    size_t bytes = tn_tensor_count(ports.items[i].spec) * tn_dtype_size(tn_tensor_dtype(ports.items[i].spec));
    timed->buffers[i] = (tn_buffer){bytes, must_have(aligned_alloc(64, (bytes + 63) / 64 * 64))};
  }
}

static tn_status call_once(const timing *timed) {
  cli_session *session = timed->session;
  if (!timed->buffers) return session_call(session);
  return tn_graph_call_into(session->s, session->graph, (tn_list){session->input_count, session->inputs},
                            session->output_names.count, timed->buffers);
}

static tn_status warm_up(timing *timed) {
  cli_session *session = timed->session;
  TN_TRY(session_call(session));
  /* The first call has shown that the user's code runs; the timed ones carry no callback of the command's own. */
  if (session->crash_watch) TN_TRY(tn_callback_remove(session->s, session->crash_watch));
  if (!options.save) make_buffers(timed);
  uint64_t end = options.repeat ? 0 : clock_now() + WARM_UP_NS;
  for (int i = 0; i < WARM_UP_CALLS || clock_now() < end; i++) TN_TRY(call_once(timed));
  return TN_OK;
}

static tn_status time_calls(timing *timed) {
  size_t most = options.repeat ? (size_t)options.repeat : MOST_TIMED_CALLS;
  if (!(timed->times = calloc(most, sizeof *timed->times)))
    return tn_fail(timed->session->s, TN_OUT_OF_MEMORY, "there is no memory for the times of %zu calls", most);
  progress_start("timing", (uint64_t)options.repeat);
  uint64_t end = options.repeat ? UINT64_MAX : clock_now() + TIMING_NS, after = 0;
  while (timed->count < most && (after < end || timed->count < LEAST_TIMED_CALLS)) {
    uint64_t before = clock_now();
    TN_TRY(call_once(timed));
    after = clock_now();
    timed->times[timed->count++] = after - before;
    progress_set(timed->count);
    TN_TRY(check_interrupt(timed->session->s));
  }
  return TN_OK;
}

static void print_times(uint64_t *times, size_t count) {
  uint64_t median = median_time(times, count);
  printf("calls   %zu\n", count);
  printf("min     %" PRIu64 " ns\n", times[0]);
  printf("p99     %" PRIu64 " ns\n", times[count - 1 - count / 100]);
  printf("max     %" PRIu64 " ns\n", times[count - 1]);
  printf("median\n%" PRIu64 " ns\n", median);
}

static int bench(tn_scope *s, cli_words operands) {
  cli_session session = {.s = s};
  timing timed = {.session = &session};
  tn_status status = session_open(&session, operands.items[0]);
  if (status == TN_OK) {
    progress_start("warming up", 0);
    status = warm_up(&timed);
  }
  if (status == TN_OK && wants_profile && !(timed.profile = profile_start(s))) status = failure(s);
  if (status == TN_OK) status = time_calls(&timed);
  free_buffers(&timed);
  int exit_status = session_close(&session, status, options.save != NULL);
  if (exit_status == EXIT_SUCCESS && timed.profile)
    profile_print(timed.profile);
  else if (exit_status == EXIT_SUCCESS && timed.count > 0)
    print_times(timed.times, timed.count);
  profile_free(s, timed.profile);
  free(timed.times);
  return exit_status;
}

const cli_command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Time warm calls of a model.",
    .details = "Takes the options of 'run'. After warming up, it times calls for half a second, or --repeat of them.\n"
               "The last line is the median, as in '12345 ns'. With --profile, it tells where the time goes instead.",
    .example = "tenon bench model.pb --input x=batch.npy --threads 2",
    .tables = {bench_options, RUN_TABLES},
    .run = bench,
};
