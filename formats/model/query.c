/* From the names that a caller asks for to a graph. */
#include "executor/base/sized.h"
#include "executor/tensor/variable.h"
#include "formats/model/flow.h"
#include "formats/model/tables.h"
#include <string.h>

enum { MOST_NAMES_LISTED = 24 };

typedef enum role { INPUT, OUTPUT, TARGET, ROLE_COUNT } role;

typedef struct request {
  tn_scope *s;
  tn_model *model;
  const tn_model_entry *signature; /* NULL if there is none */
  tn_reading reading;
  const char **paths[ROLE_COUNT]; /* for each name of the query, what it means in the graph; NULL for a key */
} request;

static void append_listed(tn_text *text, size_t *count, const char *name) {
  if (*count < MOST_NAMES_LISTED) tn_text_printf(text, "%s'%s'", *count ? ", " : "", name);
  if (*count == MOST_NAMES_LISTED) tn_text_printf(text, ", ...");
  ++*count;
}

static tn_status refuse_signature(tn_scope *s, const tn_model *model, const char *key) {
  tn_text keys = {.context = s->context};
  for (size_t i = 0, listed = 0; i < model->signatures.count; i++)
    append_listed(&keys, &listed, model->signatures.items[i].key);
  tn_status status = tn_text_status(s, &keys);
  if (status == TN_OK && !model->signatures.count)
    status = tn_fail(s, TN_NOT_FOUND, "there is no signature '%s': this %s has none, so name its outputs instead", key,
                     model->format);
  else if (status == TN_OK)
    status = tn_fail(s, TN_NOT_FOUND, "there is no signature '%s'; choose one of %s", key, tn_text_string(&keys));
  tn_text_free(&keys);
  return status;
}

static tn_status choose_signature(request *r, const tn_model_query *query) {
  const tn_model *model = r->model;
  const char *key = query->signature && *query->signature ? query->signature : NULL;
  for (size_t i = 0; i < model->signatures.count; i++)
    if (!strcmp(model->signatures.items[i].key, key ? key : TN_DEFAULT_SIGNATURE))
      r->signature = &model->signatures.items[i];
  if (!key && model->signatures.count == 1) r->signature = model->signatures.items;
  bool is_needed = key || (model->is_saved_model && !query->outputs.count && !query->targets.count);
  if (r->signature || !is_needed) return TN_OK;
  return refuse_signature(r->s, model, key ? key : TN_DEFAULT_SIGNATURE);
}

tn_status tn_model_ends(tn_scope *s, tn_model *model, tn_arena *arena, tn_taps *ends) {
  tn_reading reading = {s, &model->source, &model->source.graph};
  /* A placeholder that nothing reads is an end only where there is no other. */
  for (int placeholders = 0; placeholders < 2 && !ends->count; placeholders++) {
    for (uint32_t i = 0; i < reading.sheet->node_count; i++) {
      const tn_source_node *node = &reading.sheet->nodes[i];
      if (node->readers || tn_source_is_placeholder(node) != placeholders) continue;
      size_t count = tn_source_output_count(&reading, i);
      if (count + ends->count >= s->context->options.max_nodes)
        return tn_fail(s, TN_LIMIT_EXCEEDED, "the graph's outputs reach the limit of %zu (max_nodes)",
                       s->context->options.max_nodes);
      for (uint32_t output = 0; output < count; output++) {
        const char *name = output ? tn_arena_printf(s, arena, "%s:%u", node->name, output) : node->name;
        TN_TRY(name ? TN_PUSH(s, ends, (tn_tap){name, i, output, NULL}) : tn_failure(s));
      }
    }
  }
  return tn_flow_drop_inner_ends(&reading, ends);
}

static const tn_model_value *values_for(const request *r, role role, size_t *count) {
  *count = 0;
  if (r->signature && role != TARGET) *count = role == INPUT ? r->signature->input_count : r->signature->output_count;
  if (!*count) return NULL;
  return role == INPUT ? r->signature->inputs : r->signature->outputs;
}

static tn_status refuse_name(const request *r, role role, const char *name) {
  tn_scope *s = r->s;
  const tn_sheet *graph = r->reading.sheet;
  tn_near near = {.wrong = name};
  tn_text real = {.context = s->context};
  size_t count, listed = 0;
  const tn_model_value *values = values_for(r, role, &count);
  for (size_t i = 0; i < count; i++) {
    tn_near_offer(&near, values[i].name);
    append_listed(&real, &listed, values[i].name);
  }
  for (size_t i = 0; i < graph->node_count; i++) {
    const tn_source_node *node = &graph->nodes[i];
    tn_near_offer(&near, node->name);
    bool is_real = role == INPUT ? tn_source_is_placeholder(node) : role == OUTPUT && !node->readers;
    if (!r->signature && is_real) append_listed(&real, &listed, node->name);
  }
  static const char *const nouns[] = {[INPUT] = "input", [OUTPUT] = "output", [TARGET] = "node"};
  const char *what = nouns[role];
  const char *suggestion = tn_near_text(&near);
  tn_status status = tn_text_status(s, &real);
  if (status == TN_OK && listed)
    status = tn_fail(s, TN_NOT_FOUND, "the model has no %s '%s' (its %ss are %s)%s", what, name, what,
                     tn_text_string(&real), suggestion);
  else if (status == TN_OK)
    status = tn_fail(s, TN_NOT_FOUND, "the model has no %s '%s'%s", what, name, suggestion);
  tn_text_free(&real);
  return status;
}

static tn_status tap_value(const request *r, const tn_model_value *value, tn_tap *tap) {
  *tap = (tn_tap){.name = value->name};
  tap->node = tn_sheet_find_tensor(r->reading.sheet, value->tensor, &tap->output);
  if (tap->node != TN_NO_NODE) return TN_OK;
  return tn_fail(r->s, TN_NOT_FOUND, "'%s' of signature '%s' is the tensor '%s', which the graph does not have",
                 value->name, r->signature->key, value->tensor);
}

static const tn_model_value *find_key(const request *r, role role, const char *name) {
  size_t count;
  const tn_model_value *values = values_for(r, role, &count);
  for (size_t i = 0; i < count; i++)
    if (!strcmp(values[i].name, name)) return &values[i];
  return NULL;
}

static tn_status tap_name(const request *r, role role, const char *name, const char *path, tn_tap *tap) {
  if (!name) return tn_fail_null(r->s, "a name in the query");
  if (!path) return tap_value(r, find_key(r, role, name), tap);
  *tap = (tn_tap){.name = name};
  tap->node = tn_sheet_find_tensor(r->reading.sheet, path, &tap->output);
  /* An input of the signature can be fetched by its key too. */
  if (tap->node == TN_NO_NODE && role == OUTPUT && find_key(r, INPUT, name))
    return tap_value(r, find_key(r, INPUT, name), tap);
  if (tap->node == TN_NO_NODE) return refuse_name(r, role, name);

  const tn_source_node *node = &r->reading.sheet->nodes[tap->node];
  bool is_missing = !node->onnx && tn_source_kind(r->s->context, r->reading.source, node, NULL) == TN_NODE_MISSING;
  size_t outputs = is_missing ? r->s->context->options.max_nodes : tn_source_output_count(&r->reading, tap->node);
  if (role == TARGET || tap->output < outputs) return TN_OK;
  return tn_fail(r->s, TN_NOT_FOUND, "there is no tensor '%s': node '%s' (%s) has %zu output%s%s", name, node->name,
                 node->op_type, outputs, outputs == 1 ? "" : "s", outputs ? "" : ", so make it a target");
}

static tn_status tap_names(const request *r, role role, tn_names names, tn_taps *taps) {
  if (names.count && !names.items) return tn_fail_null(r->s, "a list of names in the query");
  TN_TRY(TN_MAKE_ROOM(r->s, taps, names.count));
  for (size_t i = 0; i < names.count; i++)
    TN_TRY(tap_name(r, role, names.items[i], r->paths[role][i], &taps->items[taps->count++]));
  return TN_OK;
}

static tn_status tap_signature(const request *r, role role, tn_taps *taps) {
  size_t count;
  const tn_model_value *values = values_for(r, role, &count);
  TN_TRY(TN_MAKE_ROOM(r->s, taps, count));
  for (size_t i = 0; i < count; i++) TN_TRY(tap_value(r, &values[i], &taps->items[taps->count++]));
  return TN_OK;
}

static tn_status refuse_endless(const request *r) {
  tn_cut all = {0};
  tn_order order = {0};
  tn_status status = TN_OK;
  for (uint32_t i = 0; status == TN_OK && i < r->reading.sheet->node_count; i++)
    status = TN_PUSH(r->s, &all.targets, (tn_tap){.node = i});
  if (status == TN_OK) status = tn_walk(&r->reading, &all, &order); /* names the cycle, if that is why */
  tn_cut_free(r->s->context, &all);
  tn_free(r->s->context, order.items);
  return status != TN_OK ? status : tn_fail(r->s, TN_NOT_FOUND, "the graph has no ends with a value; name its outputs");
}

static tn_status tap_default_outputs(const request *r, tn_arena *arena, tn_cut *cut) {
  if (r->signature) {
    uint32_t marker = tn_model_find_marker(r->model, r->signature->key);
    const tn_source_node *node = marker == TN_NO_NODE ? NULL : &r->reading.sheet->nodes[marker];
    if (node && node->link_count) TN_TRY(TN_PUSH(r->s, &cut->targets, (tn_tap){.name = node->name, .node = marker}));
    return tap_signature(r, OUTPUT, &cut->fetches);
  }
  if (r->model->is_saved_model) return TN_OK;
  TN_TRY(tn_model_ends(r->s, r->model, arena, &cut->fetches));
  return cut->fetches.count || cut->targets.count ? TN_OK : refuse_endless(r);
}

/* A signature's input need not be a placeholder, so all of them cut the graph. Those that turn out not to be read, and
 * were not named, are dropped again. */
static void drop_unread_feeds(const request *r, size_t named, tn_cut *cut, const bool *runs) {
  if (named >= cut->feeds.count) return;
  size_t kept = named;
  for (size_t i = named; i < cut->feeds.count; i++) {
    tn_tap feed = cut->feeds.items[i];
    bool is_read = false;
    for (const tn_link *link = r->reading.sheet->nodes[feed.node].readers; link; link = link->next)
      is_read |= runs[link->reader] && (link->is_control || link->index == feed.output);
    for (size_t k = 0; k < cut->fetches.count; k++)
      is_read |= cut->fetches.items[k].node == feed.node && cut->fetches.items[k].output == feed.output;
    if (is_read) cut->feeds.items[kept++] = feed;
  }
  cut->feeds.count = kept;
}

/* Makes inputs of the placeholders that are needed and not fed. */
static tn_status complete_feeds(const request *r, size_t kept_feeds, tn_arena *arena, tn_cut *cut) {
  const tn_sheet *graph = r->reading.sheet;
  bool *runs = tn_arena_zeroed(r->s, arena, graph->node_count, sizeof *runs);
  tn_order order = {0};
  tn_status status = runs ? tn_walk(&r->reading, cut, &order) : tn_failure(r->s);
  for (size_t i = 0; status == TN_OK && i < order.count; i++) runs[order.items[i]] = true;
  tn_free(r->s->context, order.items);
  TN_TRY(status);
  drop_unread_feeds(r, kept_feeds, cut, runs);
  for (uint32_t i = 0; i < graph->node_count; i++)
    if (runs[i] && tn_source_is_placeholder(&graph->nodes[i]) && !graph->nodes[i].asset_path)
      TN_TRY(TN_PUSH(r->s, &cut->feeds, (tn_tap){.name = graph->nodes[i].name, .node = i}));
  return TN_OK;
}

/* The feed, among the first `count`, that gives the same tensor as `feed`; or NULL. */
static const tn_tap *earlier_feed(const tn_cut *cut, size_t count, tn_tap feed) {
  uint32_t found = tn_cut_find_feed(&(tn_cut){.feeds = {cut->feeds.items, count, count}}, feed.node, feed.output);
  return found == TN_NO_NODE ? NULL : &cut->feeds.items[found];
}

/* Whoever fills in a signature gives every key, also two that name one tensor. As in TensorFlow, the last counts. */
static tn_status check_fed_twice(const request *r, const char *first, const char *second) {
  if (!strcmp(first, second) || !find_key(r, INPUT, first) || !find_key(r, INPUT, second))
    return tn_fail(r->s, TN_INVALID_ARGUMENT, "one tensor is fed twice, as '%s' and as '%s'", first, second);
  tn_warn(r->s, "the keys '%s' and '%s' name one tensor, which takes the value of '%s'", first, second, second);
  return TN_OK;
}

/* Of the signature's inputs, which follow the `named` feeds, drops those that are among them; those with a default; and
 * those that the graph computes, when it is fed elsewhere and so perhaps can. */
static void drop_needless_feeds(const request *r, size_t named, tn_cut *cut) {
  if (named >= cut->feeds.count) return;
  size_t named_in_signature = 0, kept = named;
  for (size_t i = named; i < cut->feeds.count; i++)
    named_in_signature += earlier_feed(cut, named, cut->feeds.items[i]) != NULL;
  for (size_t i = named; i < cut->feeds.count; i++) {
    tn_tap feed = cut->feeds.items[i];
    const tn_source_node *node = &r->reading.sheet->nodes[feed.node];
    bool is_optional = (named && tn_source_is(node, "PlaceholderWithDefault")) ||
                       (named_in_signature < named && !tn_source_is_placeholder(node));
    if (!is_optional && !earlier_feed(cut, kept, feed)) cut->feeds.items[kept++] = feed;
  }
  cut->feeds.count = kept;
}

static tn_status tap_inputs(const request *r, const tn_model_query *query, tn_cut *cut) {
  TN_TRY(tap_names(r, INPUT, query->inputs, &cut->feeds));
  for (uint32_t i = 0; i < cut->feeds.count; i++) {
    tn_tap *feed = &cut->feeds.items[i];
    const tn_tap *earlier = earlier_feed(cut, i, *feed);
    if (earlier) TN_TRY(check_fed_twice(r, earlier->name, feed->name));
    if (i < query->examples.count && query->examples.items) feed->example = query->examples.items[i];
  }
  TN_TRY(tap_signature(r, INPUT, &cut->feeds));
  drop_needless_feeds(r, query->inputs.count, cut);
  return TN_OK;
}

/* A SavedModel has a copy of most nodes for each signature, so those of the chosen one come first. */
static tn_status offer_nodes(const request *r, tn_ending *ending) {
  tn_scope *s = r->s;
  request whole = {s, r->model, r->signature, *TN_MODEL_READING(s, r->model), {0}};
  tn_cut cut = {0};
  tn_order order = {0};
  tn_status status = tap_signature(&whole, OUTPUT, &cut.fetches);
  if (status == TN_OK) status = tn_walk(&whole.reading, &cut, &order);
  if (status == TN_OK) status = tn_offer_paths(s, r->model, &order, ending);
  tn_cut_free(s->context, &cut);
  tn_free(s->context, order.items);
  return status == TN_OK && !ending->count ? tn_offer_paths(s, r->model, NULL, ending) : status;
}

/* Puts for `*path` the one tensor or node whose name ends with it, if there is one. */
static tn_status complete_path(const request *r, tn_arena *arena, const char **path) {
  tn_scope *s = r->s;
  const tn_sheet *graph = &r->model->source.graph;
  tn_ending ending = {*path, strlen(*path), .paths.context = s->context};
  for (size_t i = 0; i < graph->tensor_names.count; i++) tn_ending_offer(&ending, graph->tensors[i].text);
  tn_status status = TN_OK;
  if (!ending.count) {
    uint32_t output;
    tn_split_index(*path, &ending.length, &output);
    status = offer_nodes(r, &ending);
  }
  /* What is wrong with other parts of the file is of no use to one who has mistyped a name. */
  if (status != TN_OK && status != TN_OUT_OF_MEMORY && !ending.count) status = TN_OK;
  if (status == TN_OK) status = tn_ending_require_unique(s, &ending);
  if (status == TN_OK && ending.count)
    *path = tn_arena_printf(s, arena, "%s%s", tn_text_string(&ending.paths), *path + ending.length);
  tn_text_free(&ending.paths);
  return *path ? status : tn_failure(s);
}

/* Finds what a name means, and opens the calls that lead there. */
static tn_status open_name(request *r, tn_arena *arena, role role, const char *name, const char **path) {
  if (!name || find_key(r, role, name)) return TN_OK;
  *path = name + (role == TARGET && *name == '^');
  tn_sheet *unopened = r->reading.sheet;
  uint32_t output;
  TN_TRY(tn_open_calls_towards(&r->reading, arena, *path));
  if (tn_sheet_find_tensor(r->reading.sheet, *path, &output) != TN_NO_NODE) return TN_OK;
  if (role == OUTPUT && find_key(r, INPUT, name)) return TN_OK;
  const char *given = *path;
  TN_TRY(complete_path(r, arena, path));
  if (*path == given) return TN_OK;
  r->reading.sheet = unopened;
  return tn_open_calls_towards(&r->reading, arena, *path);
}

static tn_status open_calls(request *r, tn_arena *arena, role role, tn_names names) {
  if (!names.count || !names.items) return TN_OK;
  r->paths[role] = tn_arena_zeroed(r->s, arena, names.count, sizeof *r->paths[role]);
  if (!r->paths[role]) return tn_failure(r->s);
  for (size_t i = 0; i < names.count; i++) TN_TRY(open_name(r, arena, role, names.items[i], &r->paths[role][i]));
  return TN_OK;
}

tn_status tn_model_cut(tn_scope *s, tn_model *model, const tn_model_query *query, tn_arena *arena, tn_cut *cut) {
  request r = {s, model, .reading = {s, &model->source, &model->source.graph}};
  TN_TRY(choose_signature(&r, query));
  cut->name = r.signature ? r.signature->key : model->source.graph.name;
  TN_TRY(open_calls(&r, arena, INPUT, query->inputs));
  TN_TRY(open_calls(&r, arena, OUTPUT, query->outputs));
  TN_TRY(open_calls(&r, arena, TARGET, query->targets));
  cut->graph = r.reading.sheet;
  TN_TRY(tap_inputs(&r, query, cut));
  TN_TRY(tap_names(&r, TARGET, query->targets, &cut->targets));
  if (!query->targets_only)
    TN_TRY(query->outputs.count ? tap_names(&r, OUTPUT, query->outputs, &cut->fetches)
                                : tap_default_outputs(&r, arena, cut));
  bool is_whole_signature = !query->inputs.count && !query->outputs.count && !query->targets_only;
  return complete_feeds(&r, is_whole_signature ? cut->feeds.count : query->inputs.count, arena, cut);
}

/* Whether a node is state that only the init op can fill: a table, or a variable that has no value. */
static tn_status awaits_init(const tn_reading *reading, tn_model *model, const tn_source_node *node, bool *awaits) {
  tn_node_kind kind = tn_source_kind(reading->s->context, reading->source, node, NULL);
  tn_tensor *table;
  TN_TRY(tn_model_table_of(reading, model, node, &table));
  *awaits = kind == TN_NODE_MISSING || (table && !tn_lookup_is_ready(tn_lookup_of(reading->s, table)));
  if (kind != TN_NODE_VARIABLE) return TN_OK;
  const tn_tensor *handle = tn_model_variable_of(reading->s, model, reading->sheet, node);
  if (!handle) return tn_failure(reading->s);
  tn_tensor *value = tn_variable_load(tn_variable_of(handle));
  *awaits = !value;
  tn_release(value);
  return TN_OK;
}

/* Appends to `order` the nodes of a step of the init op, if it fills something among the nodes that `runs`. */
static tn_status add_step_if_needed(const tn_reading *reading, tn_model *model, tn_tap *step, bool *runs,
                                    tn_order *order) {
  size_t count = order->count, kept = count;
  TN_TRY(tn_walk(reading, &(tn_cut){.targets = {step, 1, 1}}, order));
  bool is_needed = false;
  for (size_t i = count; i < order->count && !is_needed; i++)
    if (runs[order->items[i]]) TN_TRY(awaits_init(reading, model, &reading->sheet->nodes[order->items[i]], &is_needed));
  for (size_t i = count; is_needed && i < order->count; i++)
    if (!runs[order->items[i]]) order->items[kept++] = order->items[i];
  order->count = kept;
  for (size_t i = count; i < kept; i++) runs[order->items[i]] = true;
  return TN_OK;
}

/* A step of the init op that is unbound matters only if the graph needs what it fills. */
static tn_status require_bindings(const tn_reading *reading, tn_model *model, const tn_binding *bindings,
                                  const tn_taps *blocked, tn_arena *arena, tn_order *order) {
  size_t count = order->count;
  bool *runs = tn_arena_zeroed(reading->s, arena, reading->sheet->node_count, sizeof *runs);
  if (!runs) return tn_failure(reading->s);
  for (size_t i = 0; i < count; i++) runs[order->items[i]] = true;
  for (size_t i = 0; i < blocked->count; i++)
    TN_TRY(add_step_if_needed(reading, model, &blocked->items[i], runs, order));
  TN_TRY(tn_refuse_unbound(reading, model, bindings, order));
  order->count = count;
  return TN_OK;
}

static tn_status visit_nothing(const tn_visit *visit, void *user) {
  (void)visit;
  (void)user;
  return TN_OK;
}

tn_graph *tn_model_graph(tn_scope *s, tn_model *model, const tn_model_query *given) {
  if (tn_model_require(s, model) != TN_OK) return NULL;
  tn_model_query query = TN_MODEL_QUERY_INIT;
  if (given && TN_STRUCT_READ(s, tn_model_query, &query, given) != TN_OK) return NULL;

  tn_reading reading = {s, &model->source, &model->source.graph};
  const tn_binding *bindings = tn_model_bindings(model);
  tn_arena arena = {0};
  tn_cut cut = {0};
  tn_order order = {0};
  tn_taps blocked = {0};
  tn_status status = tn_model_cut(s, model, &query, &arena, &cut);
  reading.sheet = cut.graph;
  if (status == TN_OK) status = tn_walk(&reading, &cut, &order);
  if (status == TN_OK) status = tn_model_initialize(s, model, &blocked);
  /* Either survey also refuses recursion, and calls past the limits. */
  if (status == TN_OK)
    status = query.allow_unbound ? tn_survey(&reading, bindings, &order, visit_nothing, NULL)
                                 : require_bindings(&reading, model, bindings, &blocked, &arena, &order);
  tn_graph *graph = status == TN_OK ? tn_import(s, model, bindings, &cut, &order) : NULL;
  tn_free(s->context, blocked.items);
  tn_free(s->context, order.items);
  tn_cut_free(s->context, &cut);
  tn_arena_free(s->context, &arena);
  return tn_scope_adopt(s, graph);
}

tn_graph *tn_model_signature(tn_scope *s, tn_model *model, const char *key) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.signature = key;
  return tn_model_graph(s, model, &query);
}
