/* A model made ready as the options say: what run, bench and convert share. */
#ifndef TENON_CLI_SESSION_H
#define TENON_CLI_SESSION_H

#include "commands.h"

/* Start with {.s = s}. All of it outlasts tn_scope_reset. */
typedef struct cli_session {
  tn_scope *s;
  const char *path;
  tn_model *model;
  tn_graph *graph;
  size_t input_count; /* of those given with --input and then --inputs, which are the graph's first */
  char **input_names;
  tn_tensor **inputs; /* retained */
  tn_names output_names;
  tn_tensor **outputs;     /* of the last call, until the scope is reset */
  tn_watcher *crash_watch; /* NULL unless the user's code is loaded */
} cli_session;

/* Something that options add to a run. Any hook may be NULL; each is called whether or not its options are given. */
typedef struct cli_feature {
  /* The context is made, and no model loaded yet. */
  tn_status (*prepare)(cli_session *session);
  /* The model is loaded and has the user's bindings; its graph is not made yet. */
  tn_status (*bind)(cli_session *session);
  /* The graph and the inputs are ready, and the first call comes next. May put another graph with the same ports. */
  tn_status (*start)(cli_session *session);
  /* Runs last, also after a failure, which has then been reported; the other hooks may not have run. Returns only a
   * failure of its own. */
  tn_status (*finish)(cli_session *session, tn_status outcome);
} cli_feature;

/* In the order in which their hooks run; `finish` goes the other way. */
extern const cli_feature engine_feature, watch_feature, stream_feature;
extern const cli_option engine_options[], watch_options[], stream_options[];

/* --signature, --input, --inputs, --output and --target; and --save and --repeat. */
extern const cli_option graph_options[], result_options[];

#define RUN_TABLES                                                                                                     \
  graph_options, result_options, binding_options, host_options, header_options, engine_options, watch_options,         \
      stream_options

/* Loads the plugins and the model, and binds it. */
tn_status session_load(cli_session *session, const char *path);

/* Makes the graph and reads the inputs that are given. */
tn_status session_make_graph(cli_session *session, bool allow_unbound);

/* For session_make_graph: adds an input, taking its name and retaining its value; and adds those of --inputs. */
void session_add_input(cli_session *session, char *name, tn_tensor *value);
tn_status inputs_read_sources(cli_session *session);

/* Fails unless every input is given, and starts the features. */
tn_status session_start(cli_session *session);

/* The three above. */
tn_status session_open(cli_session *session, const char *path);

/* Resets the scope and calls the graph. */
tn_status session_call(cli_session *session);

/* Reports `outcome` if it is a failure, finishes the features and frees the session. If all is well and `deliver` is
 * set, prints and saves the last outputs. Returns the exit status. */
int session_close(cli_session *session, tn_status outcome, bool deliver);

#endif
