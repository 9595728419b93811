/* Streaming a run to a debugger. */
#include "session.h"

const cli_option stream_options[] = {
    {"--stream", "HOST:PORT", CLI_TEXT, &options.stream, .help = "send the graph and its values to a debug server"},
    {0}};

static tn_status prepare(cli_session *session) {
  return options.stream ? tn_fail(session->s, TN_UNSUPPORTED, "streaming is not built in") : TN_OK;
}

const cli_feature stream_feature = {.prepare = prepare};
