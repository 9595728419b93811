/* Recording, replay and numerics checks around a run. */
#include "session.h"

const cli_option watch_options[] = {
    {"--record", "FILE", CLI_TEXT, &options.record, .help = "record every op and its values"},
    {"--replay", "FILE", CLI_TEXT, &options.replay, .help = "give host calls their recorded outputs"},
    {"--check-numerics", "nan|all", CLI_CHOICE, &options.check_numerics,
     .help = "fail at the first op that gives a NaN (all: or an infinity)", .implied = "nan"},
    {"--watch", "REGEX", CLI_TEXT, &options.watch, .help = "record, stream and check only nodes whose names match"},
    {"--as-planned", NULL, CLI_FLAG, &options.as_planned, .help = "watch the plan's steps, folded and fused"},
    {0}};

static tn_status prepare(cli_session *session) {
  if (!options.record && !options.replay && !options.check_numerics) return TN_OK;
  return tn_fail(session->s, TN_UNSUPPORTED, "recording, replay and numerics checks are not built in");
}

const cli_feature watch_feature = {.prepare = prepare};
