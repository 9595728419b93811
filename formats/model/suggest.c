/* The binding that is suggested for a node: a function of single elements, which Tenon would batch. A file tells little
 * of a missing op, so that gets one only where nothing speaks against it. */
#include "formats/onnx/onnx.h"
#include <string.h>
#include <tenon/host.h>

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

const char *tn_output_label(const tn_visit *visit, tn_arena *arena, size_t output) {
  tn_scope *s = visit->reading.s;
  const tn_source_node *node = &visit->reading.sheet->nodes[visit->node];
  for (const tn_link *link = node->readers; link; link = link->next)
    if (link->arg && tn_source_output_of(&visit->reading, link) == output)
      return link->index ? tn_arena_printf(s, arena, "%s:%u", link->arg, link->index) : link->arg;
  const TnPb__AttrValue *saved = TN_SOURCE_ATTR(node, TN_ATTR_OUTPUT_NAMES, LIST);
  if (!saved || output >= saved->list->n_s) return "";
  tn_string name = tn_string_of(saved->list->s[output]);
  if (name.length > 2 && !memcmp(name.bytes + name.length - 2, ":0", 2)) name.length -= 2;
  return tn_arena_text(s, arena, name.bytes, name.length);
}

/* All the attributes of a custom node are its own, so those of one value become parameters. */
static void append_attributes(const tn_onnx_node *node, const char **separator, tn_text *text) {
  static const char *const types[] = {[TN_ATTR_INT] = "int64_t ",
                                      [TN_ATTR_FLOAT] = "float ",
                                      [TN_ATTR_STRING] = "const char *",
                                      [TN_ATTR_OBJECT] = NULL};
  for (size_t i = 0; i < node->attrs.count; i++) {
    const tn_attr *attr = &node->attrs.items[i];
    if (attr->is_list || !types[attr->kind]) continue;
    tn_text_printf(text, "%s%s%s = @%s", *separator, types[attr->kind], attr->name, attr->name);
    *separator = ", ";
  }
}

static tn_status append_prototype(const tn_visit *visit, tn_arena *arena, const tn_model_site *site, tn_text *text) {
  tn_scope *s = visit->reading.s;
  const char *first = site->is_missing_op ? tn_output_label(visit, arena, 0) : "";
  if (!first) return tn_failure(s);
  bool returns = site->output_count == 1 && !*first;
  tn_text_printf(text, "%sFUNCTION(", returns ? c_type(site->output_types[0]) : "void ");
  const char *separator = "";
  for (size_t i = 0; i < site->input_count; i++, separator = ", ")
    tn_text_printf(text, "%s%sx%zu", separator, c_type(site->input_types[i]), i);
  const tn_onnx_node *onnx = visit->reading.sheet->nodes[visit->node].onnx;
  if (onnx) append_attributes(onnx, &separator, text);
  for (size_t i = 0; !returns && i < site->output_count; i++, separator = ", ") {
    const char *name = *first ? tn_output_label(visit, arena, i) : tn_arena_printf(s, arena, "y%zu", i);
    if (!name) return tn_failure(s);
    if (site->output_types[i] == TN_STRING)
      tn_text_printf(text, "%schar %s[n%zu <= 4096], size_t &n%zu", separator, name, i, i);
    else
      tn_text_printf(text, "%s%s&%s", separator, c_type(site->output_types[i]), name);
  }
  tn_text_printf(text, "%s)", *separator ? "" : "void");
  return tn_text_status(s, text);
}

/* The rank that the exporter noted for an output; -1 if it noted none. */
static int noted_rank(const tn_source_node *node, size_t output) {
  if (node->onnx) return output < node->onnx->output_count ? node->onnx->outputs[output].shape.rank : -1;
  const TnPb__AttrValue *shapes = TN_SOURCE_ATTR(node, "_output_shapes", LIST);
  if (!shapes || output >= shapes->list->n_shape || shapes->list->shape[output]->unknown_rank) return -1;
  return (int)shapes->list->shape[output]->n_dim;
}

/* A batch of single elements gives every output the highest rank among the inputs. */
static bool ranks_allow_elements(const tn_reading *reading, const tn_source_node *node) {
  int highest = 0, rank = noted_rank(node, 0);
  bool has_all = true;
  for (size_t i = 1; noted_rank(node, i) >= 0; i++)
    if (rank >= 0 && noted_rank(node, i) != rank) return false;
  for (const tn_link *link = node->links; link && link < node->links + node->input_count; link++) {
    int noted = link->node == TN_NO_NODE
                    ? -1
                    : noted_rank(&reading->sheet->nodes[link->node], tn_source_output_of(reading, link));
    highest = TN_MAX(highest, noted);
    has_all &= noted >= 0;
  }
  return rank < 0 || (has_all ? rank == highest : rank >= highest);
}

/* A function cannot call a part of the graph, or change a first-generation variable. */
static bool may_be_function(const tn_reading *reading, const tn_source_node *node) {
  if (node->op_type[strcspn(node->op_type, "=# \t\r\n")]) return false;
  for (size_t i = 0; i < node->proto->n_attr; i++)
    if (node->proto->attr[i]->value && node->proto->attr[i]->value->value_case == TN_PB__ATTR_VALUE__VALUE_FUNC)
      return false;
  uint32_t first = node->input_count ? node->links[0].node : TN_NO_NODE;
  if (first != TN_NO_NODE &&
      tn_source_kind(reading->s->context, reading->source, &reading->sheet->nodes[first], NULL) == TN_NODE_VARIABLE)
    return false;
  return ranks_allow_elements(reading, node);
}

/* A prototype fails to parse if a type is unknown or has no form in C, or an output's name is no parameter's. */
static tn_status try_parsing(tn_scope *s, const char *prototype, bool *parses) {
  tn_scope *trial = tn_scope_new(s->context);
  *parses = trial && tn_host_declare(trial, prototype);
  bool lacks_memory = !*parses && tn_error_code(trial) == TN_OUT_OF_MEMORY;
  tn_scope_free(trial);
  return lacks_memory ? tn_fail(s, TN_OUT_OF_MEMORY, "out of memory") : TN_OK;
}

const char *tn_suggest_binding(const tn_visit *visit, tn_arena *arena, const tn_model_site *site) {
  tn_scope *s = visit->reading.s;
  bool is_right = !site->is_missing_op || may_be_function(&visit->reading, &visit->reading.sheet->nodes[visit->node]);
  if (!is_right) return "";
  const char *target = *site->token ? site->token : site->name;
  if (site->is_missing_op) target = site->op_type;
  if (*site->prototype) return tn_arena_printf(s, arena, "%s=LIBRARY:%s", target, site->prototype);
  tn_text prototype = {.context = s->context};
  tn_status status = append_prototype(visit, arena, site, &prototype);
  if (status == TN_OK && site->is_missing_op) status = try_parsing(s, prototype.bytes, &is_right);
  const char *binding = NULL;
  if (status == TN_OK) binding = is_right ? tn_arena_printf(s, arena, "%s=LIBRARY:%s", target, prototype.bytes) : "";
  tn_text_free(&prototype);
  return binding;
}
