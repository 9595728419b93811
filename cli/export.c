#include "watch.h"

#include <string.h>

static const cli_option export_options[] = {
    {"--to", "perfetto|tensorboard|npy", CLI_CHOICE, &options.to, .help = "the format"}, {0}};

static int run_export(tn_scope *s, cli_words operands) {
  if (!options.to) return usage_error(&export_command, "'export' needs --to perfetto, --to tensorboard or --to npy");
  tn_export_format format = TN_EXPORT_TENSORBOARD;
  if (strcmp(options.to, "perfetto") == 0) format = TN_EXPORT_PERFETTO;
  if (strcmp(options.to, "npy") == 0) format = TN_EXPORT_NPY;
  progress_start("exporting", 0);
  tn_recording *recording = tn_recording_open(s, operands.items[0]);
  tn_status status = tn_recording_export(s, recording, format, operands.items[1]);
  progress_stop();
  if (status == TN_OK) warn_if_partial(recording);
  if (status == TN_OK && format == TN_EXPORT_PERFETTO && !tn_recording_describe(recording)->has_times)
    report("the recording has no times (--record-times), so the timeline shows only the order of its ops");
  return report_status(s, status);
}

const cli_command export_command = {
    .name = "export",
    .operands = "RECORDING OUT",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Write a recording for another tool.",
    .details = "OUT is a file of Chrome's trace events for perfetto, and a folder for the others.",
    .example = "tenon export run.tnr --to perfetto run.json",
    .tables = {export_options},
    .run = run_export,
};
