#include "session.h"

#include <string.h>

const cli_option graph_options[] = {
    {"--signature", "KEY", CLI_TEXT, &options.signature, .help = "the signature of a SavedModel (serving_default)"},
    {"--input", "NAME=VALUE", CLI_PAIRS, &options.inputs, .help = "feed a key of the signature, or any tensor"},
    {"--inputs", "FILE.csv|DIR", CLI_LIST, &options.input_sources,
     .help = "feed each input from the column, or the NAME.npy, of its name"},
    {"--output", "NAME", CLI_LIST, &options.outputs, .help = "fetch a key of the signature, or any tensor"},
    {"--target", "NODE", CLI_LIST, &options.targets, .help = "run a node for its effect alone"},
    {0}};

static const cli_feature *const features[] = {&engine_feature, &watch_feature, &stream_feature};

static tn_status bind_to_model(tn_scope *s, void *model, const char *target, const tn_host *host) {
  return tn_model_bind(s, model, target, host);
}

tn_status session_load(cli_session *session, const char *path) {
  tn_scope *s = session->s;
  session->path = path;
  progress_start("loading", 0);
  TN_TRY(hosts_start(s));
  TN_TRY(tn_packs_on_demand(s));
  for (size_t i = 0; i < TN_COUNT_OF(features); i++)
    if (features[i]->prepare) TN_TRY(features[i]->prepare(session));
  if (!(session->model = tn_model_load(s, path))) return failure(s);
  TN_TRY(hosts_open(s, bind_to_model, session->model));
  for (size_t i = 0; i < TN_COUNT_OF(features); i++)
    if (features[i]->bind) TN_TRY(features[i]->bind(session));
  return TN_OK;
}

static const char *value_of_input(size_t index) { return strchr(options.inputs.items[index], '=') + 1; }

static bool has_own_type(value_kind kind) { return kind == VALUE_NPY || kind == VALUE_BYTES; }

/* Text is read for good once its input's type is known. Until then it is only a hint, for a model that tells none. */
static tn_status read_example(cli_session *session, size_t index, const char *name) {
  const char *value = value_of_input(index);
  value_kind kind = value_kind_of(value);
  if (has_own_type(kind)) {
    session->inputs[index] = tn_retain(value_read(session->s, value, NULL));
    return session->inputs[index] ? TN_OK : fail_within(session->s, "input", name);
  }
  tn_scope *trial = tn_scope_new(tn_scope_context(session->s));
  session->inputs[index] = tn_retain(kind == VALUE_LITERAL ? value_read(trial, value, NULL)
                                                           : tn_tensor_spec(trial, TN_FLOAT32, TN_ANY_SHAPE, NULL));
  tn_scope_free(trial);
  return TN_OK;
}

static tn_status read_input(cli_session *session, size_t index, const tn_port *port) {
  tn_scope *s = session->s;
  tn_tensor **input = &session->inputs[index];
  const char *value = value_of_input(index);
  if (!has_own_type(value_kind_of(value))) {
    tn_release(*input);
    if (!(*input = tn_retain(value_read(s, value, port->spec)))) return fail_within(s, "input", port->name);
  }
  if (value_kind_of(value) == VALUE_BYTES) {
    tn_tensor *batch = tn_retain(bytes_as_batch(s, *input, port->spec));
    tn_release(*input);
    *input = batch;
    if (!batch) return fail_within(s, "input", port->name);
  }
  tn_dtype given = tn_tensor_dtype(*input), wanted = tn_tensor_dtype(port->spec);
  if (given == wanted) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' takes %s, but '%s' holds %s; only literals and CSV are converted",
                 port->name, tn_dtype_name(wanted), value, tn_dtype_name(given));
}

void session_add_input(cli_session *session, char *name, tn_tensor *value) {
  size_t count = ++session->input_count;
  session->input_names = must_have(realloc((void *)session->input_names, count * sizeof(char *)));
  session->inputs = must_have(realloc((void *)session->inputs, count * sizeof(tn_tensor *)));
  session->input_names[count - 1] = name;
  session->inputs[count - 1] = tn_retain(value);
}

static tn_status gather_inputs(cli_session *session) {
  for (size_t i = 0; i < options.inputs.count; i++) {
    char *name = must_have(strndup(options.inputs.items[i], strcspn(options.inputs.items[i], "=")));
    session_add_input(session, name, NULL);
    for (size_t j = 0; j < i; j++)
      if (strcmp(name, session->input_names[j]) == 0)
        return tn_fail(session->s, TN_INVALID_ARGUMENT, "input '%s' is given twice", name);
    TN_TRY(read_example(session, i, name));
  }
  return inputs_read_sources(session);
}

static tn_status query_graph(cli_session *session, bool allow_unbound) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.signature = options.signature;
  query.inputs = (tn_names){session->input_count, (const char **)session->input_names};
  query.examples = (tn_list){session->input_count, session->inputs};
  query.outputs = (tn_names){options.outputs.count, options.outputs.items};
  query.targets = (tn_names){options.targets.count, options.targets.items};
  query.targets_only = options.targets.count && !options.outputs.count && !session->input_count && !options.signature &&
                       !options.save && !outputs_are_expected();
  query.allow_unbound = allow_unbound;
  session->graph = tn_model_graph(session->s, session->model, &query);
  return session->graph ? TN_OK : failure(session->s);
}

tn_status session_make_graph(cli_session *session, bool allow_unbound) {
  TN_TRY(gather_inputs(session));
  TN_TRY(query_graph(session, allow_unbound));
  for (size_t i = 0; i < options.inputs.count; i++)
    TN_TRY(read_input(session, i, &tn_graph_inputs(session->graph).items[i]));
  tn_ports outputs = tn_graph_outputs(session->graph);
  const char **output_names = must_have(calloc(outputs.count + 1, sizeof *output_names));
  for (size_t i = 0; i < outputs.count; i++) output_names[i] = outputs.items[i].name;
  session->output_names = (tn_names){outputs.count, output_names};
  session->outputs = must_have(calloc(outputs.count + 1, sizeof *session->outputs));
  return TN_OK;
}

static tn_status check_all_given(const cli_session *session) {
  tn_scope *s = session->s;
  tn_ports ports = tn_graph_inputs(session->graph);
  size_t missing = ports.count - session->input_count;
  if (missing == 0) return TN_OK;
  tn_fail(s, TN_INVALID_ARGUMENT, "%s missing%s; add:", missing == 1 ? "an input is" : "inputs are",
          options.input_sources.count ? ", with no column or file of that name among --inputs" : "");
  for (size_t i = session->input_count; i < ports.count && i < session->input_count + 100; i++) {
    const tn_port *port = &ports.items[i];
    char shape[96];
    tn_fail(s, TN_INVALID_ARGUMENT, "%s\n  --input %s=VALUE    (%s %s)", tn_error_message(s), port->name,
            tn_dtype_name(tn_tensor_dtype(port->spec)),
            tn_shape_format(tn_tensor_shape(port->spec), shape, sizeof shape));
  }
  return TN_INVALID_ARGUMENT;
}

tn_status session_start(cli_session *session) {
  TN_TRY(check_all_given(session));
  TN_TRY(outputs_check_names(session->s, session->output_names));
  for (size_t i = 0; i < TN_COUNT_OF(features); i++)
    if (features[i]->start) TN_TRY(features[i]->start(session));
  bool has_user_code = options.binds.count || options.binding_files.count || options.plugins.count;
  if (has_user_code && !(session->crash_watch = crash_blame_ops(session->s))) return failure(session->s);
  return TN_OK;
}

tn_status session_open(cli_session *session, const char *path) {
  TN_TRY(session_load(session, path));
  TN_TRY(session_make_graph(session, options.replay != NULL));
  return session_start(session);
}

tn_status session_call(cli_session *session) {
  tn_scope_reset(session->s);
  TN_TRY(check_interrupt(session->s));
  return tn_graph_call(session->s, session->graph, (tn_list){session->input_count, session->inputs},
                       session->output_names.count, session->outputs);
}

int session_close(cli_session *session, tn_status outcome, bool deliver) {
  progress_stop();
  crash_blame_nothing();
  int exit_status = report_status(session->s, outcome);
  for (size_t i = TN_COUNT_OF(features); i-- > 0;)
    if (features[i]->finish) exit_status |= report_status(session->s, features[i]->finish(session, outcome));
  if (deliver && exit_status == EXIT_SUCCESS)
    exit_status = report_status(session->s, outputs_deliver(session->s, session->output_names, session->outputs));
  for (size_t i = 0; i < session->input_count; i++) {
    tn_release(session->inputs[i]);
    free(session->input_names[i]);
  }
  free((void *)session->input_names);
  free(session->inputs);
  free((void *)session->output_names.items);
  free(session->outputs);
  return exit_status;
}
