/* Engines in a run. */
#include "session.h"

const cli_option engine_options[] = {{"--require-engines", NULL, CLI_FLAG, &options.require_engines,
                                      .help = "use every engine, and fail if none can run"},
                                     {0}};

static tn_status prepare(cli_session *session) {
  return options.require_engines ? tn_fail(session->s, TN_UNSUPPORTED, "engines are not built in") : TN_OK;
}

const cli_feature engine_feature = {.prepare = prepare};
