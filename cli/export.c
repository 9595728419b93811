#include "commands.h"

static const cli_option export_options[] = {
    {"--to", "perfetto|tensorboard|npy", CLI_CHOICE, &options.to, .help = "the format"}, {0}};

static int run_export(tn_scope *s, cli_words operands) {
  (void)operands;
  return report_status(s, tn_fail(s, TN_UNSUPPORTED, "'export' is not built in"));
}

const cli_command export_command = {
    .name = "export",
    .operands = "RECORDING OUT",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Write a recording for another tool.",
    .example = "tenon export run.tnr --to perfetto run.json",
    .tables = {export_options},
    .run = run_export,
};
