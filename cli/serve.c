#include "commands.h"

static const cli_option serve_options[] = {
    {"--port", "N", CLI_INTEGER, &options.port, .help = "listen on this port; 0 picks a free one", .most = 65535},
    {"--record", "FILE", CLI_TEXT, &options.record, .help = "write what comes as a recording"},
    {0}};

static int run_serve(tn_scope *s, cli_words operands) {
  (void)operands;
  return report_status(s, tn_fail(s, TN_UNSUPPORTED, "'serve' is not built in"));
}

const cli_command serve_command = {
    .name = "serve",
    .operands = "",
    .least_operands = 0,
    .most_operands = 0,
    .summary = "Receive the values that running graphs stream.",
    .example = "tenon serve --port 6064 --record run.tnr",
    .tables = {serve_options},
    .run = run_serve,
};
