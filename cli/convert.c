#include "session.h"

static const cli_option convert_options[] = {
    {"--precision", "fp32|fp16|bf16|int8", CLI_CHOICE, &options.precision, .help = "of the engines (fp32)"},
    {"--calibrate", "NAME=VALUE", CLI_PAIRS, &options.calibrations,
     .help = "a sample input, to find the ranges for int8"},
    {0}};

static int run_convert(tn_scope *s, cli_words operands) {
  (void)operands;
  return report_status(s, tn_fail(s, TN_UNSUPPORTED, "'convert' is not built in"));
}

const cli_command convert_command = {
    .name = "convert",
    .operands = "MODEL OUT",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Hand the heavy parts of a model to engines.",
    .example = "tenon convert model.pb fast.pb --precision int8 --calibrate x=samples.npy",
    .tables = {convert_options, RUN_TABLES},
    .run = run_convert,
};
