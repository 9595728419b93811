#include "commands.h"

static const cli_option show_options[] = {
    {"--json", NULL, CLI_FLAG, &options.json, .help = "print one JSON object for each op"}, {0}};

static int run_show(tn_scope *s, cli_words operands) {
  (void)operands;
  return report_status(s, tn_fail(s, TN_UNSUPPORTED, "'show' is not built in"));
}

const cli_command show_command = {
    .name = "show",
    .operands = "RECORDING",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "List the ops in a recording.",
    .example = "tenon show run.tnr",
    .tables = {show_options},
    .run = run_show,
};
