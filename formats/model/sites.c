/* The nodes that need a binding: what is known of them, and the error that lists them. */
#include "formats/model/model.h"
#include "ops/packs.h"
#include <string.h>

static const char *c_type(tn_dtype dtype) {
  switch (dtype) {
  case TN_FLOAT32: return "float ";
  case TN_FLOAT64: return "double ";
  case TN_FLOAT16: return "float16 ";
  case TN_BFLOAT16: return "bfloat16 ";
  case TN_COMPLEX64: return "float complex ";
  case TN_COMPLEX128: return "double complex ";
  case TN_INT8: return "int8_t ";
  case TN_INT16: return "int16_t ";
  case TN_INT32: return "int32_t ";
  case TN_INT64: return "int64_t ";
  case TN_UINT8: return "uint8_t ";
  case TN_UINT16: return "uint16_t ";
  case TN_UINT32: return "uint32_t ";
  case TN_UINT64: return "uint64_t ";
  case TN_BOOL: return "bool ";
  case TN_STRING: return "const char *";
  default: return "TYPE ";
  }
}

static void suggest_prototype(tn_text *text, const tn_model_site *site) {
  bool returns = site->output_count == 1;
  tn_text_printf(text, "%sFUNCTION(", returns ? c_type(site->output_types[0]) : "void ");
  const char *separator = "";
  for (size_t i = 0; i < site->input_count; i++, separator = ", ")
    tn_text_printf(text, "%s%sx%zu", separator, c_type(site->input_types[i]), i);
  for (size_t i = 0; !returns && i < site->output_count; i++, separator = ", ") {
    if (site->output_types[i] == TN_STRING)
      tn_text_printf(text, "%schar y%zu[n%zu <= 4096], size_t &n%zu", separator, i, i, i);
    else
      tn_text_printf(text, "%s%s&y%zu", separator, c_type(site->output_types[i]), i);
  }
  tn_text_printf(text, "%s)", *separator ? "" : "void");
}

static const char *suggest_binding(tn_scope *s, tn_arena *arena, const tn_model_site *site) {
  tn_text text = {.context = s->context};
  const char *target = *site->token ? site->token : site->name;
  if (site->is_missing_op) target = site->op_type;
  tn_text_printf(&text, "%s=LIBRARY:%s", target, site->prototype);
  if (!*site->prototype) suggest_prototype(&text, site);
  const char *kept = tn_text_status(s, &text) == TN_OK ? tn_arena_text(s, arena, text.bytes, text.length) : NULL;
  tn_text_free(&text);
  return kept;
}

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
  site->binding = suggest_binding(s, arena, site);
  return site->binding ? TN_OK : tn_failure(s);
}

typedef struct unbound_list {
  tn_arena arena;
  TN_VECTOR(tn_model_site) sites; /* each host node, and the first node of each missing op */
  TN_VECTOR(size_t) node_counts;
  tn_table missing_types;
} unbound_list;

static bool is_first_generation_control_flow(const char *op_type) {
  static const char types[][16] = {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"};
  if (!strncmp(op_type, "Ref", 3)) op_type += 3;
  for (size_t i = 0; i < TN_COUNT_OF(types); i++)
    if (!strcmp(op_type, types[i])) return true;
  return false;
}

static tn_status note_unbound(const tn_visit *visit, void *user) {
  unbound_list *list = user;
  tn_scope *s = visit->reading.s;
  const char *op_type = visit->reading.sheet->nodes[visit->node].op_type;
  if (visit->binding || (visit->kind != TN_NODE_HOST && visit->kind != TN_NODE_MISSING)) return TN_OK;
  if (is_first_generation_control_flow(op_type))
    return tn_fail(s, TN_UNSUPPORTED,
                   "node '%s' (%s) belongs to a first-generation loop or condition (Switch, Merge), which Tenon does "
                   "not run. Export the model again with TensorFlow 2, or after calling "
                   "tf.compat.v1.enable_control_flow_v2(); when freezing, pass lower_control_flow=False",
                   visit->path, op_type);
  if (visit->kind == TN_NODE_MISSING) {
    TN_TRY(tn_pack_explain(s, op_type));
    uint32_t index;
    for (size_t cursor = 0; tn_table_next(&list->missing_types, tn_hash_text(op_type), &cursor, &index);) {
      if (strcmp(list->sites.items[index].op_type, op_type) != 0) continue;
      list->node_counts.items[index]++;
      return TN_OK;
    }
    TN_TRY(tn_table_add(s, &list->missing_types, tn_hash_text(op_type), (uint32_t)list->sites.count));
  }
  tn_model_site site;
  TN_TRY(tn_describe_site(visit, &list->arena, &site));
  TN_TRY(TN_PUSH(s, &list->node_counts, 1));
  return TN_PUSH(s, &list->sites, site);
}

static void append_types(tn_text *text, const tn_dtype *types, size_t count) {
  tn_text_printf(text, "(");
  for (size_t i = 0; i < count; i++)
    tn_text_printf(text, "%s%s", i ? ", " : "", types[i] ? tn_dtype_name(types[i]) : "?");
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

static void append_site(tn_text *text, const tn_model_site *site, size_t node_count) {
  if (site->is_missing_op)
    tn_text_printf(text, "\n  missing op %s, in node '%s'", site->op_type, site->name);
  else
    tn_text_printf(text, "\n  host node '%s' (%s%s%s)", site->name, site->op_type, *site->token ? ", " : "",
                   site->token);
  if (node_count > 1) tn_text_printf(text, " and %zu more", node_count - 1);
  tn_text_printf(text, ": ");
  append_types(text, site->input_types, site->input_count);
  tn_text_printf(text, " -> ");
  append_types(text, site->output_types, site->output_count);
  tn_text_printf(text, "\n    --bind ");
  append_shell_word(text, site->binding);
}

tn_status tn_refuse_unbound(const tn_reading *graph, const tn_binding *bindings, const tn_order *order) {
  tn_scope *s = graph->s;
  unbound_list list = {0};
  tn_text text = {.context = s->context};
  tn_status status = tn_survey(graph, bindings, order, note_unbound, &list);
  for (size_t i = 0; status == TN_OK && i < list.sites.count; i++)
    append_site(&text, &list.sites.items[i], list.node_counts.items[i]);
  if (status == TN_OK) status = tn_text_status(s, &text);
  if (status == TN_OK && list.sites.count)
    status = tn_fail(s, TN_FAILED_PRECONDITION, "the model has unbound nodes; bind a C function to each:%s",
                     tn_text_string(&text));
  tn_text_free(&text);
  tn_free(s->context, list.sites.items);
  tn_free(s->context, list.node_counts.items);
  tn_table_free(s->context, &list.missing_types);
  tn_arena_free(s->context, &list.arena);
  return status;
}
