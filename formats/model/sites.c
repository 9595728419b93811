/* The nodes that need a binding: what is known of them, and the error that lists them. */
#include "formats/escape.h"
#include "formats/model/model.h"
#include "ops/packs.h"
#include <string.h>

tn_status tn_describe_site(const tn_visit *visit, tn_arena *arena, tn_model_site *site) {
  const tn_reading *reading = &visit->reading;
  tn_scope *s = reading->s;
  const tn_source_node *node = &reading->sheet->nodes[visit->node];
  *site = (tn_model_site){.op_type = node->op_type,
                          .is_missing_op = visit->kind == TN_NODE_MISSING,
                          .input_count = node->input_count,
                          .output_count = tn_source_output_count(reading, visit->node)};
  tn_string token = tn_source_string(node, tn_source_is_py_func(node) ? "token" : TN_ATTR_HOST_NAME);
  tn_string prototype = tn_source_string(node, TN_ATTR_PROTOTYPE);
  site->name = tn_arena_text(s, arena, visit->path, strlen(visit->path));
  site->token = tn_arena_text(s, arena, token.bytes, token.length);
  site->prototype = tn_arena_text(s, arena, prototype.bytes, prototype.length);
  tn_dtype *types = tn_arena_allocate(s, arena, site->input_count + site->output_count, sizeof *types);
  if (!site->name || !site->token || !site->prototype || !types) return tn_failure(s);

  site->input_types = types;
  for (size_t i = 0; i < site->input_count; i++) *types++ = tn_source_input_type(reading, visit->node, i);
  site->output_types = types;
  for (size_t i = 0; i < site->output_count; i++) *types++ = tn_source_output_type(reading, visit->node, i);
  site->binding = tn_suggest_binding(visit, arena, site);
  return site->binding ? TN_OK : tn_failure(s);
}

tn_status tn_index_sites(tn_scope *s, const tn_model_site *sites, size_t count, tn_table *names) {
  for (uint32_t i = 0; i < count; i++) TN_TRY(tn_table_add(s, names, tn_hash_text(sites[i].name), i));
  return TN_OK;
}

uint32_t tn_find_site(const tn_model_site *sites, const tn_table *names, const char *name) {
  uint64_t hash = tn_hash_text(name);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(names, hash, &cursor, &index);)
    if (!strcmp(sites[index].name, name)) return index;
  return TN_NO_NODE;
}

/* The first site of a missing op, which `number` becomes if there is none; or NULL. */
static tn_model_site *first_of_type(tn_scope *s, tn_table *types, tn_model_site *sites, size_t number) {
  uint64_t hash = tn_hash_text(sites[number].op_type);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(types, hash, &cursor, &index);)
    if (!strcmp(sites[index].op_type, sites[number].op_type)) return &sites[index];
  return tn_table_add(s, types, hash, (uint32_t)number) == TN_OK ? &sites[number] : NULL;
}

tn_status tn_group_sites(tn_scope *s, tn_model_site *sites, size_t count, size_t *node_counts) {
  tn_table types = {0};
  tn_status status = TN_OK;
  for (int is_settled = 0; is_settled < 2; is_settled++) {
    for (size_t i = 0; status == TN_OK && i < count; i++) {
      tn_model_site *first = sites[i].is_missing_op ? first_of_type(s, &types, sites, i) : &sites[i];
      if (!first)
        status = tn_failure(s);
      else if (strcmp(first->binding, sites[i].binding) != 0)
        first->binding = sites[i].binding = "";
      if (first && is_settled && node_counts) node_counts[first - sites]++;
    }
  }
  tn_table_free(s->context, &types);
  return status;
}

typedef struct unbound_list {
  tn_arena arena;
  TN_VECTOR(tn_model_site) sites;
  TN_VECTOR(const char **) labels; /* of each site's outputs */
} unbound_list;

static tn_status note_unbound(const tn_visit *visit, void *user) {
  unbound_list *list = user;
  tn_scope *s = visit->reading.s;
  const char *op_type = visit->reading.sheet->nodes[visit->node].op_type;
  if (visit->binding || (visit->kind != TN_NODE_HOST && visit->kind != TN_NODE_MISSING)) return TN_OK;
  if (visit->kind == TN_NODE_MISSING && !visit->reading.sheet->nodes[visit->node].onnx)
    TN_TRY(tn_pack_explain(s, op_type));
  /* A branch for training often has ops that only matter there. They fail if it is taken. */
  if (visit->kind == TN_NODE_MISSING && visit->is_conditional) return TN_OK;
  tn_model_site site;
  TN_TRY(tn_describe_site(visit, &list->arena, &site));
  const char **labels = tn_arena_allocate(s, &list->arena, site.output_count, sizeof *labels);
  if (!labels) return tn_failure(s);
  for (size_t i = 0; i < site.output_count; i++) {
    labels[i] = site.is_missing_op ? tn_output_label(visit, &list->arena, i) : "";
    if (!labels[i]) return tn_failure(s);
  }
  TN_TRY(TN_PUSH(s, &list->labels, labels));
  return TN_PUSH(s, &list->sites, site);
}

/* The message has several lines, so a name must not add one. */
static void append_name(tn_text *text, const char *before, const char *name, const char *after) {
  tn_text_printf(text, "%s", before);
  tn_text_escape(text, TN_ESCAPE_TERMINAL, (tn_string){strlen(name), name});
  tn_text_printf(text, "%s", after);
}

/* Outputs that are read by name are in no order. */
static void append_types(tn_text *text, const tn_dtype *types, const char *const *labels, size_t count) {
  bool is_named = labels && count && *labels[0];
  tn_text_printf(text, "%s", is_named ? "by name, in any order (" : "(");
  for (size_t i = 0; i < count; i++) {
    append_name(text, i ? ", " : "", is_named ? labels[i] : "", is_named ? ": " : "");
    tn_text_printf(text, "%s", types[i] ? tn_dtype_name(types[i]) : "?");
  }
  tn_text_printf(text, ")");
}

/* The line is meant for pasting into a shell, and its text comes from a file. */
static void append_shell_word(tn_text *text, const char *word) {
  tn_text_printf(text, "'");
  for (; *word; word++) {
    if (*word == '\'')
      tn_text_printf(text, "'\\''");
    else
      tn_text_append(text, (unsigned char)*word < ' ' ? " " : word, 1);
  }
  tn_text_printf(text, "'");
}

static void append_site(tn_text *text, const tn_model_site *site, const char *const *labels, size_t node_count) {
  if (site->is_missing_op) {
    append_name(text, "\n  missing op ", site->op_type, ", in node '");
    append_name(text, "", site->name, "'");
  } else {
    append_name(text, "\n  host node '", site->name, "' (");
    append_name(text, "", site->op_type, *site->token ? ", " : "");
    append_name(text, "", site->token, ")");
  }
  if (node_count > 1) tn_text_printf(text, " and %zu more", node_count - 1);
  tn_text_printf(text, ": ");
  append_types(text, site->input_types, NULL, site->input_count);
  tn_text_printf(text, " -> ");
  append_types(text, site->output_types, labels, site->output_count);
  tn_text_printf(text, "\n    %s",
                 *site->binding ? "--bind " : "no prototype follows from the file; write one from the op's definition");
  if (*site->binding) append_shell_word(text, site->binding);
}

/* The description knows the other nodes and the shapes. Where the rest of the file allows none, the plain binding does.
 */
static tn_status take_described_bindings(tn_scope *s, tn_model *model, unbound_list *list) {
  bool has_hosts = false;
  for (size_t i = 0; i < list->sites.count; i++) has_hosts |= !list->sites.items[i].is_missing_op;
  if (!has_hosts) return TN_OK;
  const tn_model_info *info = tn_model_describe(s, model);
  if (!info) return tn_error_code(s) == TN_OUT_OF_MEMORY ? TN_OUT_OF_MEMORY : TN_OK;
  tn_table names = {0};
  tn_status status = tn_index_sites(s, info->sites, info->site_count, &names);
  for (size_t i = 0; status == TN_OK && i < list->sites.count; i++) {
    tn_model_site *site = &list->sites.items[i];
    uint32_t number = tn_find_site(info->sites, &names, site->name);
    if (number != TN_NO_NODE && !site->is_missing_op) site->binding = info->sites[number].binding;
  }
  tn_table_free(s->context, &names);
  return status;
}

tn_status tn_refuse_unbound(const tn_reading *graph, tn_model *model, const tn_binding *bindings,
                            const tn_order *order) {
  tn_scope *s = graph->s;
  unbound_list list = {0};
  tn_text text = {.context = s->context};
  tn_status status = tn_survey(graph, bindings, order, note_unbound, &list);
  if (status == TN_OK) status = take_described_bindings(s, model, &list);
  size_t *node_counts = NULL;
  if (status == TN_OK && list.sites.count) {
    node_counts = tn_arena_zeroed(s, &list.arena, list.sites.count, sizeof *node_counts);
    status = node_counts ? tn_group_sites(s, list.sites.items, list.sites.count, node_counts) : tn_failure(s);
  }
  for (size_t i = 0; node_counts && status == TN_OK && i < list.sites.count; i++)
    if (node_counts[i]) append_site(&text, &list.sites.items[i], list.labels.items[i], node_counts[i]);
  if (status == TN_OK) status = tn_text_status(s, &text);
  if (status == TN_OK && list.sites.count)
    status = tn_fail(s, TN_FAILED_PRECONDITION, "the model has unbound nodes; bind a C function to each:%s",
                     tn_text_string(&text));
  tn_text_free(&text);
  tn_free(s->context, list.sites.items);
  tn_free(s->context, list.labels.items);
  tn_arena_free(s->context, &list.arena);
  return status;
}
