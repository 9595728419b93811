/* Proving a port: against a recording's host calls, and a run's outputs against --expect. */
#include "watch.h"

#include <inttypes.h>
#include <string.h>

static const char *expected_folder;
static double tolerance = 1e-5;

const cli_option tolerance_options[] = {
    {"--tolerance", "T", CLI_NUMBER, &tolerance, .help = "let values differ by this much (1e-5)"}, {0}};

const cli_option expect_options[] = {
    {"--expect", "DIR", CLI_TEXT, &expected_folder, .help = "fail unless each output agrees with DIR/NAME.npy"}, {0}};

bool outputs_are_expected(void) { return expected_folder; }

static tn_status compare_output(tn_scope *s, const char *name, const tn_tensor *got, const tn_difference **difference) {
  char *path = saved_path(expected_folder, name);
  const tn_tensor *expected = tn_npy_load(s, path);
  free(path);
  *difference = expected ? tn_tensor_compare(s, got, expected, tolerance) : NULL;
  return *difference ? TN_OK : fail_within(s, "--expect: output", name);
}

tn_status outputs_compare(tn_scope *s, tn_names names, tn_tensor *const *tensors, const tn_difference **differences) {
  if (!expected_folder) return TN_OK;
  if (!names.count) return tn_fail(s, TN_INVALID_ARGUMENT, "--expect: there is no output to compare");
  TN_TRY(check_saved_names(s, expected_folder, "outputs", names));
  for (size_t i = 0; i < names.count; i++) TN_TRY(compare_output(s, names.items[i], tensors[i], &differences[i]));
  return TN_OK;
}

tn_status outputs_judge(tn_scope *s, tn_names names, const tn_difference *const *differences) {
  size_t differing = 0, first = 0;
  for (size_t i = 0; expected_folder && i < names.count; i++) {
    const tn_difference *difference = differences[i];
    print_padded(names.items[i], 0);
    if (*difference->message)
      printf(" %s: error %.3g, ", difference->count ? "differs" : "agrees", difference->error);
    else
      printf(" agrees exactly");
    print_padded(difference->message, 0);
    putchar('\n');
    if (difference->count && differing++ == 0) first = i;
  }
  fflush(stdout);
  if (!differing) return TN_OK;
  return tn_fail(s, TN_CHECK_FAILED, "%zu of %zu outputs differ from '%s', first '%s': %s", differing, names.count,
                 expected_folder, names.items[first], differences[first]->message);
}

typedef struct checked_hosts {
  size_t count;
  tn_checked_host *items;
} checked_hosts;

static tn_status add_host(tn_scope *s, void *user, const char *target, const tn_host *host) {
  (void)s;
  checked_hosts *hosts = user;
  hosts->items = must_have(realloc(hosts->items, (hosts->count + 1) * sizeof *hosts->items));
  hosts->items[hosts->count++] = (tn_checked_host){.target = format_text("%s", target), .host = host};
  return TN_OK;
}

static void print_host(const tn_checked_host *host) {
  print_padded(tn_host_name(host->host), 0);
  printf(" for ");
  print_padded(host->target, 0);
  printf(": %" PRIu64 " call%s, largest error %.3g\n", host->calls, host->calls == 1 ? "" : "s", host->error);
}

static tn_status check_recording(tn_scope *s, const char *path, checked_hosts *hosts) {
  tn_recording *recording = tn_recording_open(s, path);
  if (!recording) return failure(s);
  warn_if_partial(recording);
  TN_TRY(hosts_start(s));
  TN_TRY(hosts_open(s, add_host, hosts));
  if (!crash_blame_ops(s)) return failure(s);
  TN_TRY(tn_recording_check(s, recording, hosts->count, hosts->items, tolerance));
  return check_interrupt(s); /* it may have cut a blocking function short */
}

static int check(tn_scope *s, cli_words operands) {
  if (!options.binds.count && !options.binding_files.count)
    return usage_error(&check_command, "'check' needs --bind or --bindings, as in:\n  %s", check_command.example);
  checked_hosts hosts = {0};
  progress_start("checking", 0);
  tn_status status = check_recording(s, operands.items[0], &hosts);
  progress_stop();
  crash_blame_nothing();
  for (size_t i = 0; i < hosts.count; i++) {
    if (status == TN_OK) print_host(&hosts.items[i]);
    free((void *)hosts.items[i].target);
  }
  free(hosts.items);
  return report_status(s, status);
}

const cli_command check_command = {
    .name = "check",
    .operands = "RECORDING",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Check C functions against the calls in a recording.",
    .details = "Each recorded call's inputs go to the function that is bound to it, in order, with --check-hosts on.\n"
               "Floats agree within T * (1 + their magnitude). The exit status is 1 at the first call that differs.\n"
               "RECORDING is from 'tenon run --record', or from 'tenon serve --record' of TensorFlow.",
    .example = "tenon check run.tnr --bind 'PyFunc=libm.so.6:stateless float erff(float x)'",
    .tables = {binding_options, host_options, header_options, tolerance_options},
    .run = check,
};
