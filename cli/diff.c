#include "commands.h"

static const cli_option diff_options[] = {
    {"--tolerance", "T", CLI_NUMBER, &options.tolerance, .help = "let values differ by this much"}, {0}};

static int run_diff(tn_scope *s, cli_words operands) {
  (void)operands;
  return report_status(s, tn_fail(s, TN_UNSUPPORTED, "'diff' is not built in"));
}

const cli_command diff_command = {
    .name = "diff",
    .operands = "RECORDING RECORDING",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Name the first op that differs between two recordings.",
    .example = "tenon diff before.tnr after.tnr --tolerance 1e-5",
    .tables = {diff_options},
    .run = run_diff,
};
