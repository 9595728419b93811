/* tenon convert */
#include "engines.h"

#include <errno.h>
#include <string.h>

static struct {
  cli_words samples, ranges, kept, limits;
  int64_t min_nodes, max_shapes, max_batch, max_workspace;
  bool is_static, has_implicit_batch;
  const char *backend, *dump;
} given;

static const cli_option convert_options[] = {
    {"--precision", "fp32|fp16|bf16|int8", CLI_CHOICE, &options.precision, .help = "of the engines (fp32)"},
    {"--calibrate", "NAME=VALUE", CLI_PAIRS, &options.calibrations,
     .help = "a batch of an input, to find the ranges for int8; repeat for more"},
    {"--range", "NAME=LOW,HIGH", CLI_PAIRS, &given.ranges, .help = "for int8, the range of an input or a node"},
    {"--keep-fp32", "NODE", CLI_LIST, &given.kept, .help = "leave a node out of the engines"},
    {"--min-nodes", "N", CLI_INTEGER, &given.min_nodes, .help = "the fewest nodes of an engine (2)", .least = 1},
    {"--static", NULL, CLI_FLAG, &given.is_static,
     .help = "build at load, for the shapes of --input and --sample only"},
    {"--sample", "NAME=VALUE", CLI_PAIRS, &given.samples, .help = "one more value of an input; repeat for more"},
    {"--max-shapes", "N", CLI_INTEGER, &given.max_shapes, .help = "that a dynamic engine is built for (16)",
     .least = 1},
    {"--implicit-batch", NULL, CLI_FLAG, &given.has_implicit_batch,
     .help = "an engine serves every batch up to a maximum"},
    {"--max-batch", "N", CLI_INTEGER, &given.max_batch, .help = "that maximum, unless the model has one (32)",
     .least = 1},
    {"--node-batch", "NODE=N", CLI_PAIRS, &given.limits, .help = "that maximum for one node"},
    {"--max-workspace", "BYTES", CLI_INTEGER, &given.max_workspace, .help = "that one engine may use", .least = 1},
    {"--backend", "NAME", CLI_TEXT, &given.backend,
     .help = "of the engines (for int8 tenon, else the first that is loaded)"},
    {"--dump", "DIR", CLI_TEXT, &given.dump, .help = "write the graph as before.pbtxt and after.pbtxt"},
    {0}};

/* Blocks that are freed when the command ends. */
static struct {
  size_t count;
  void **items;
} blocks;

static void *keep(void *block) {
  blocks.items = must_have(realloc((void *)blocks.items, (blocks.count + 1) * sizeof *blocks.items));
  return blocks.items[blocks.count++] = must_have(block);
}

static void *take(size_t count, size_t size) { return keep(calloc(count + 1, size)); }

static char *name_in(const char *pair) { return keep(strndup(pair, strcspn(pair, "="))); }
static const char *value_in(const char *pair) { return strchr(pair, '=') + 1; }

static bool is_for(const char *pair, const char *name) {
  size_t length = strcspn(name, "=");
  return strncmp(pair, name, length) == 0 && pair[length] == '=';
}

/* An input that is only calibrated or sampled cuts the graph as one given with --input does. */
static void feed_too(cli_words pairs) {
  cli_words *inputs = &options.inputs;
  for (size_t i = 0; i < pairs.count; i++) {
    bool is_fed = false;
    for (size_t k = 0; k < inputs->count; k++) is_fed |= is_for(inputs->items[k], pairs.items[i]);
    if (is_fed) continue;
    inputs->items = must_have(realloc((void *)inputs->items, (inputs->count + 1) * sizeof *inputs->items));
    inputs->items[inputs->count++] = pairs.items[i];
  }
}

typedef struct tensors {
  size_t count;
  tn_tensor **items;
} tensors;

static void append(tensors *list, tn_tensor *tensor) {
  list->items = must_have(realloc((void *)list->items, (list->count + 1) * sizeof(tn_tensor *)));
  list->items[list->count++] = tensor;
}

/* Where an input's first dimension is fixed, a value that is a multiple of it is that many batches. */
static tn_status append_batches(tn_scope *s, tensors *list, tn_tensor *value, const tn_tensor *spec) {
  tn_shape shape = tn_tensor_shape(value), wanted = tn_tensor_shape(spec);
  tn_dtype dtype = tn_tensor_dtype(value);
  bool splits = shape.rank > 0 && shape.rank == wanted.rank && wanted.dims[0] > 0 && shape.dims[0] > wanted.dims[0] &&
                shape.dims[0] % wanted.dims[0] == 0 && tn_tensor_count(value);
  if (!splits) {
    append(list, value);
    return TN_OK;
  }
  int64_t dims[TN_MAX_RANK];
  memcpy(dims, shape.dims, (size_t)shape.rank * sizeof *dims);
  dims[0] = wanted.dims[0];
  size_t parts = (size_t)(shape.dims[0] / dims[0]), bytes = tn_tensor_count(value) / parts * tn_dtype_size(dtype);
  for (size_t i = 0; i < parts; i++) {
    const char *data = (const char *)tn_tensor_data(value) + i * bytes;
    tn_tensor *part = tn_tensor_copy(s, dtype, (tn_shape){shape.rank, dims}, data);
    if (!part) return failure(s);
    append(list, part);
  }
  return TN_OK;
}

static tn_status read_column(tn_scope *s, const char *option, cli_words pairs, const tn_port *port, tensors *column) {
  for (size_t i = 0; i < pairs.count; i++) {
    if (!is_for(pairs.items[i], port->name)) continue;
    tn_tensor *value = value_read(s, value_in(pairs.items[i]), port->spec);
    if (!value) return fail_within(s, option, port->name);
    TN_TRY(append_batches(s, column, value, port->spec));
  }
  return TN_OK;
}

/* The n-th values of all inputs make the n-th batch; an input with a single value has it in all. Where `pairs` give an
 * input no value, --input does. */
static tn_status read_batches(tn_scope *s, const char *option, cli_words pairs, tn_ports ports, size_t *count,
                              tn_list **batches) {
  tensors *columns = take(ports.count, sizeof *columns);
  *count = 0;
  for (size_t i = 0; pairs.count && i < ports.count; i++) {
    tn_status status = read_column(s, option, pairs, &ports.items[i], &columns[i]);
    if (status == TN_OK && !columns[i].count)
      status = read_column(s, "input", options.inputs, &ports.items[i], &columns[i]);
    if (columns[i].items) keep((void *)columns[i].items);
    TN_TRY(status);
    if (!columns[i].items) {
      const char *name = ports.items[i].name;
      tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' has no value; add %s %s=VALUE", name, option, name);
      return TN_INVALID_ARGUMENT;
    }
    if (columns[i].count > *count) *count = columns[i].count;
  }
  *batches = take(*count + 1, sizeof **batches);
  tn_tensor **cells = take(*count * ports.count, sizeof(tn_tensor *));
  for (size_t batch = 0; batch < *count; batch++, cells += ports.count) {
    for (size_t i = 0; i < ports.count; i++) {
      if (columns[i].count != 1 && columns[i].count != *count)
        return tn_fail(s, TN_INVALID_ARGUMENT, "%s gives %zu batches of '%s', but %zu of another input", option,
                       columns[i].count, ports.items[i].name, *count);
      cells[i] = columns[i].items[columns[i].count == 1 ? 0 : batch];
    }
    (*batches)[batch] = (tn_list){ports.count, cells};
  }
  return TN_OK;
}

/* `own_inputs` is how many were given with --input itself. */
static tn_status read_data(const cli_session *session, size_t own_inputs, tn_convert_options *asked) {
  tn_ports ports = tn_graph_inputs(session->graph);
  tn_list *calibration, *samples;
  TN_TRY(read_batches(session->s, "--calibrate", options.calibrations, ports, &asked->calibration_count, &calibration));
  TN_TRY(read_batches(session->s, "--sample", given.samples, ports, &asked->sample_count, &samples));
  if (own_inputs && own_inputs == ports.count)
    samples[asked->sample_count++] = (tn_list){ports.count, session->inputs};
  else if (!asked->sample_count && asked->calibration_count)
    samples[asked->sample_count++] = calibration[0];
  asked->calibration = calibration;
  asked->samples = samples;
  return TN_OK;
}

static void show_progress(size_t done, size_t total, void *user) {
  (void)total;
  (void)user;
  progress_set(done);
}

/* Returns 0 or EXIT_USAGE. */
static int read_options(tn_convert_options *asked) {
  tn_range *ranges = take(given.ranges.count, sizeof *ranges);
  for (size_t i = 0; i < given.ranges.count; i++) {
    const char *text = value_in(given.ranges.items[i]);
    char *comma, *end = NULL;
    ranges[i] = (tn_range){name_in(given.ranges.items[i]), strtod(text, &comma), 0};
    if (comma > text && *comma == ',') ranges[i].high = strtod(comma + 1, &end);
    if (!end || end == comma + 1 || *end)
      return usage_error(&convert_command, "--range takes NAME=LOW,HIGH, not '%s'", given.ranges.items[i]);
  }
  tn_batch_limit *limits = take(given.limits.count, sizeof *limits);
  for (size_t i = 0; i < given.limits.count; i++) {
    char *end;
    errno = 0;
    limits[i] = (tn_batch_limit){name_in(given.limits.items[i]), strtoll(value_in(given.limits.items[i]), &end, 10)};
    if (errno || *end || limits[i].max_batch < 1)
      return usage_error(&convert_command, "--node-batch takes NODE=N, from 1 up, not '%s'", given.limits.items[i]);
  }
  *asked = (tn_convert_options){.size = sizeof *asked,
                                .precision = engines_precision(options.precision),
                                .backend = given.backend,
                                .min_nodes = (size_t)given.min_nodes,
                                .keep_fp32 = {given.kept.count, given.kept.items},
                                .range_count = given.ranges.count,
                                .ranges = ranges,
                                .is_static = given.is_static,
                                .max_shapes = (size_t)given.max_shapes,
                                .max_workspace = (size_t)given.max_workspace,
                                .has_implicit_batch = given.has_implicit_batch || given.max_batch || given.limits.count,
                                .max_batch = given.max_batch,
                                .limit_count = given.limits.count,
                                .limits = limits,
                                .progress = show_progress};
  return 0;
}

/* The graphs to save: that of the session, and the other signatures of a SavedModel. */
typedef struct signatures {
  size_t count;
  const char **keys;
  tn_graph **graphs;
} signatures;

static bool is_graph_def_path(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot && (strcmp(dot, ".pb") == 0 || strcmp(dot, ".pbtxt") == 0);
}

static tn_status list_signatures(const cli_session *session, const char *out, signatures *all) {
  const tn_model_info *info = tn_model_describe(session->s, session->model);
  if (!info) return failure(session->s);
  all->keys = take(info->entry_count + 1, sizeof *all->keys);
  all->graphs = take(info->entry_count + 1, sizeof(tn_graph *));
  all->keys[0] = "serving_default";
  all->graphs[all->count++] = session->graph;
  for (size_t i = 0; i < info->entry_count && !is_graph_def_path(out); i++) {
    tn_model_query query = TN_MODEL_QUERY_INIT;
    query.signature = info->entries[i].key;
    query.allow_unbound = true;
    if (strcmp(query.signature, tn_graph_name(session->graph)) == 0) {
      all->keys[0] = query.signature;
    } else if (*query.signature) {
      all->keys[all->count] = query.signature;
      if (!(all->graphs[all->count++] = tn_model_graph(session->s, session->model, &query))) return failure(session->s);
    }
  }
  return TN_OK;
}

static bool has_same_inputs(const tn_graph *a, const tn_graph *b) {
  tn_ports ours = tn_graph_inputs(a), theirs = tn_graph_inputs(b);
  bool is_same = ours.count == theirs.count;
  for (size_t i = 0; is_same && i < ours.count; i++) {
    tn_shape x = tn_tensor_shape(ours.items[i].spec), y = tn_tensor_shape(theirs.items[i].spec);
    is_same = strcmp(ours.items[i].name, theirs.items[i].name) == 0 && x.rank == y.rank &&
              tn_tensor_dtype(ours.items[i].spec) == tn_tensor_dtype(theirs.items[i].spec);
    for (int axis = 0; is_same && axis < x.rank; axis++) is_same = x.dims[axis] == y.dims[axis];
  }
  return is_same;
}

/* The options were written for the first signature. Another one that they do not fit is kept as it is. */
static tn_graph *convert_other(tn_scope *s, const signatures *all, size_t index, tn_convert_options asked) {
  if (!has_same_inputs(all->graphs[0], all->graphs[index])) asked.calibration_count = asked.sample_count = 0;
  const tn_convert_report *made;
  progress_start("converting", asked.calibration_count + asked.sample_count);
  tn_graph *converted = tn_graph_convert(s, all->graphs[index], &asked, &made);
  progress_stop();
  fputs("Signature ", stdout);
  print_escaped(stdout, all->keys[index], false);
  fputs(converted ? ":\n" : " is kept as it is: ", stdout);
  if (converted) {
    engines_print_report(s, made, &asked);
    return converted;
  }
  print_escaped(stdout, tn_error_message(s), false);
  putchar('\n');
  return all->graphs[index];
}

static tn_status dump(tn_scope *s, const tn_graph *graph, const char *name) {
  if (!given.dump) return TN_OK;
  TN_TRY(make_folders(s, given.dump));
  return tn_graph_save(s, graph, keep(format_text("%s/%s.pbtxt", given.dump, name)));
}

static tn_status convert_all(const cli_session *session, const char *out, tn_convert_options *asked) {
  tn_scope *s = session->s;
  signatures all = {0};
  TN_TRY(list_signatures(session, out, &all));
  /* Each signature is a peer as it is so far, so that later ones share the engines of earlier ones. */
  tn_graph **converted = take(all.count, sizeof(tn_graph *));
  for (size_t i = 0; i < all.count; i++) converted[i] = all.graphs[i];
  asked->peer_count = all.count > 1 ? all.count : 0;
  asked->peers = converted;
  const tn_convert_report *made;
  progress_start(asked->calibration_count ? "calibrating" : "converting",
                 asked->calibration_count + asked->sample_count);
  if (!(converted[0] = tn_graph_convert(s, all.graphs[0], asked, &made))) return failure(s);
  progress_stop();
  engines_print_report(s, made, asked);
  if (options.require_engines && !tn_graph_engine_count(converted[0]))
    return tn_fail(s, TN_FAILED_PRECONDITION, "--require-engines: no engine was made");
  for (size_t i = 1; i < all.count; i++) converted[i] = convert_other(s, &all, i, *asked);
  TN_TRY(check_interrupt(s));
  TN_TRY(dump(s, all.graphs[0], "before"));
  TN_TRY(dump(s, converted[0], "after"));
  return tn_model_save_graphs(s, session->model, (tn_names){all.count, all.keys}, converted, out);
}

static tn_status convert(cli_session *session, cli_words operands, tn_convert_options *asked) {
  bool has_ranges = options.calibrations.count || given.ranges.count;
  if (has_ranges != (asked->precision == TN_PRECISION_INT8))
    return tn_fail(session->s, TN_INVALID_ARGUMENT,
                   has_ranges
                       ? "--calibrate and --range are for --precision int8"
                       : "int8 needs sample inputs or ranges; add --calibrate NAME=VALUE or --range NAME=LOW,HIGH");
  size_t own_inputs = options.inputs.count;
  feed_too(options.calibrations);
  feed_too(given.samples);
  TN_TRY(session_load(session, operands.items[0]));
  if (engines_need_backend(asked)) engines_load_backend(session->s);
  TN_TRY(session_make_graph(session, true));
  own_inputs += session->input_count - options.inputs.count; /* those of --inputs */
  TN_TRY(read_data(session, own_inputs, asked));
  return convert_all(session, operands.items[1], asked);
}

static int run_convert(tn_scope *s, cli_words operands) {
  cli_session session = {.s = s};
  tn_convert_options asked = TN_CONVERT_OPTIONS_INIT;
  int exit_status = read_options(&asked);
  if (exit_status == 0) exit_status = session_close(&session, convert(&session, operands, &asked), false);
  while (blocks.count) free(blocks.items[--blocks.count]);
  free((void *)blocks.items);
  return exit_status;
}

const cli_command convert_command = {
    .name = "convert",
    .operands = "MODEL OUT",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Hand the heavy parts of a model to engines.",
    .details = "OUT is a GraphDef if it ends in .pb or .pbtxt, else a SavedModel, which keeps all signatures.\n"
               "Given inputs, the report has the error of each engine against the original.",
    .example = "tenon convert model.pb fast.pb --precision int8 --calibrate x=samples.npy",
    .tables = {convert_options, RUN_TABLES},
    .run = run_convert,
};
