/* Engines in a run. */
#include "engines.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define OWN_BACKEND "tenon"

static const char *online_precision;

const cli_option engine_options[] = {{"--engines", "fp32|fp16|bf16|int8", CLI_CHOICE, &online_precision,
                                      .implied = "fp32",
                                      .help = "convert the model as it is loaded; int8 is calibrated on the inputs"},
                                     {"--require-engines", NULL, CLI_FLAG, &options.require_engines,
                                      .help = "use every engine, and fail if there is none or a fallback would run"},
                                     {0}};

void engines_load_backend(tn_scope *s) {
  if (tn_backend_find(tn_scope_context(s), NULL)) return;
  tn_scope *trial = tn_scope_new(tn_scope_context(s));
  tn_status status = tn_onednn_load(trial);
  if (status != TN_OK && status != TN_NOT_FOUND) tn_warn(s, "%s", tn_error_message(trial));
  tn_scope_free(trial);
}

bool engines_need_backend(const tn_convert_options *asked) {
  return asked->backend && *asked->backend ? strcmp(asked->backend, OWN_BACKEND) != 0
                                           : asked->precision != TN_PRECISION_INT8;
}

tn_precision engines_precision(const char *name) {
  tn_precision precision = TN_PRECISION_FP32;
  while (name && strcmp(name, tn_precision_name(precision)) != 0) precision++;
  return precision;
}

static void print_engine(const tn_engine_summary *engine) {
  enum { WIDTH = 100 };
  printf("  %s: %zu nodes in %s", engine->name, engine->nodes.count, tn_precision_name(engine->precision));
  if (engine->max_batch) printf(", batches up to %" PRId64, engine->max_batch);
  if (!isnan(engine->error)) printf(", error %.2g", engine->error);
  if (*engine->note) {
    fputs(", error not measured: ", stdout);
    print_escaped(stdout, engine->note, false);
  }
  for (size_t i = 0, column = WIDTH; i < engine->nodes.count; i++) {
    if (column + printed_width(engine->nodes.items[i]) >= WIDTH) column = (size_t)printf("\n   ");
    putchar(' ');
    column += 1 + print_escaped(stdout, engine->nodes.items[i], false);
  }
  putchar('\n');
}

void engines_print_report(const tn_scope *s, const tn_convert_report *report, const tn_convert_options *asked) {
  if (report->engine_count)
    printf("Made %zu engine%s:\n", report->engine_count, report->engine_count == 1 ? "" : "s");
  else
    printf("Made no engines: %s\n",
           report->left_out_count ? "none of the nodes fits one." : "no node is left to convert.");
  for (size_t i = 0; i < report->engine_count; i++) print_engine(&report->engines[i]);
  if (report->left_out_count) printf("Left out:\n");
  for (const tn_left_out *node = report->left_out; node < report->left_out + report->left_out_count; node++) {
    char *line = format_text("  %s (%s): %s", node->name, node->op_type, node->reason);
    print_escaped(stdout, line, false);
    putchar('\n');
    free(line);
  }
  const tn_backend *backend = tn_backend_find(tn_scope_context(s), asked->backend);
  if (!engines_need_backend(asked)) return;
  if (report->engine_count && !backend)
    printf("No back end is loaded here, so the engines would run their fallbacks.\n");
  if (!report->engine_count || !backend) return;
  const char *precision = tn_precision_name(asked->precision);
  if (backend->computes_in && !backend->computes_in(asked->precision, backend->user))
    printf("On this CPU, %s has no %s arithmetic: it rounds the weights, and computes in fp32.\n", backend->name,
           precision);
  if (backend->is_faster_in && !backend->is_faster_in(asked->precision, backend->user))
    printf("Here %s is no faster in %s than Tenon's own kernels, so those run without --require-engines.\n",
           backend->name, precision);
}

static tn_status prepare(cli_session *session) { return tn_engines_require(session->s, options.require_engines); }

/* The plugin is large, so it is loaded only for a model that needs it, but before static engines are built. A model
 * with weights as bytes hardly does, so there it waits until the engines can be asked. */
static tn_status bind(cli_session *session) {
  bool converts_for_plugin = online_precision && engines_precision(online_precision) != TN_PRECISION_INT8;
  if (converts_for_plugin || (tn_model_may_have_op(session->model, TN_ENGINE_OP) &&
                              !tn_model_may_have_op(session->model, "OnnxDequantizeLinear")))
    engines_load_backend(session->s);
  return TN_OK;
}

static tn_status convert_online(cli_session *session) {
  tn_list inputs = {session->input_count, session->inputs};
  tn_convert_options asked = TN_CONVERT_OPTIONS_INIT;
  asked.precision = engines_precision(online_precision);
  asked.calibration = &inputs;
  asked.calibration_count = asked.precision == TN_PRECISION_INT8;
  session->graph = tn_graph_convert(session->s, session->graph, &asked, NULL);
  return session->graph ? TN_OK : failure(session->s);
}

static bool has_foreign_engine(const tn_graph *graph) {
  for (size_t i = 0; tn_graph_node(graph, i); i++) {
    const tn_node *node = tn_graph_node(graph, i);
    bool is_engine = strcmp(tn_node_op_type(node), TN_ENGINE_OP) == 0;
    tn_attrs attrs = tn_node_attrs(node);
    for (const tn_attr *attr = attrs.items; attr < attrs.items + attrs.count; attr++) {
      if (is_engine && strcmp(attr->name, "backend") == 0 && strcmp(attr->as.string.bytes, OWN_BACKEND) != 0)
        return true;
      for (size_t k = 0; !is_engine && attr->kind == TN_ATTR_GRAPH && k < attr->count; k++)
        if (has_foreign_engine(attr->is_list ? attr->as.graphs[k] : attr->as.graph)) return true;
    }
  }
  return false;
}

static tn_status start(cli_session *session) {
  if (tn_graph_engine_count(session->graph) && has_foreign_engine(session->graph)) engines_load_backend(session->s);
  if (online_precision) TN_TRY(convert_online(session));
  if (!options.require_engines || tn_graph_engine_count(session->graph)) return TN_OK;
  return tn_fail(session->s, TN_FAILED_PRECONDITION,
                 "--require-engines: the model has no engine for these outputs; 'tenon convert' makes them");
}

const cli_feature engine_feature = {.prepare = prepare, .bind = bind, .start = start};
