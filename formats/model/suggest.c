/* The binding that is suggested for a node: a function of one position, which Tenon would batch. A file tells little
 * of a missing op, so that gets one of single elements, and only where nothing speaks against it. */
#include "formats/onnx/onnx.h"
#include <stdio.h>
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

static int leading_unknowns(tn_shape shape) {
  int count = 0;
  while (count < shape.rank && shape.dims[count] < 0) count++;
  return count;
}

/* The leading dimensions that are unknown in an input, and in every output whose rank is known, are a batch. */
static int batch_rank(const tn_model_site *site, const tn_model_site_shapes *shapes) {
  int rank = 0;
  for (size_t i = 0; i < site->input_count; i++) rank = TN_MAX(rank, leading_unknowns(shapes->inputs[i]));
  for (size_t i = 0; i < site->output_count; i++)
    if (shapes->outputs[i].rank >= 0) rank = TN_MIN(rank, leading_unknowns(shapes->outputs[i]));
  return rank;
}

/* The shape of one position. Strings are taken one at a time. */
static tn_shape extents_of(tn_dtype dtype, tn_shape shape, int batch) {
  int skipped = TN_MIN(batch, leading_unknowns(shape));
  if (dtype == TN_STRING || shape.rank <= skipped) return TN_SCALAR;
  return (tn_shape){shape.rank - skipped, shape.dims + skipped};
}

/* Returns whether it has extents. One that is unknown gets a parameter of its own. */
static bool append_input(tn_text *text, size_t number, tn_dtype dtype, tn_shape extents) {
  for (int axis = 0; axis < extents.rank; axis++)
    if (extents.dims[axis] < 0) tn_text_printf(text, "size_t n%zu_%d, ", number, axis);
  tn_text_printf(text, "%s%sx%zu", extents.rank ? "const " : "", c_type(dtype), number);
  for (int axis = 0; axis < extents.rank; axis++) {
    if (extents.dims[axis] < 0)
      tn_text_printf(text, "[n%zu_%d]", number, axis);
    else
      tn_text_printf(text, "[%lld]", (long long)extents.dims[axis]);
  }
  return extents.rank > 0;
}

static void append_output(tn_text *text, const char *name, size_t number, tn_dtype dtype, tn_shape extents) {
  if (dtype == TN_STRING)
    tn_text_printf(text, "char %s[n%zu <= 4096], size_t &n%zu", name, number, number);
  else
    tn_text_printf(text, "%s%s%s", c_type(dtype), extents.rank ? "" : "&", name);
  for (int axis = 0; axis < extents.rank; axis++) {
    if (extents.dims[axis] < 0)
      tn_text_printf(text, "[EXTENT]");
    else
      tn_text_printf(text, "[%lld]", (long long)extents.dims[axis]);
  }
}

/* All the attributes of a custom node are its own, so those of one value become parameters. */
static void append_attributes(const tn_onnx_node *node, tn_text *list) {
  static const char *const types[] = {[TN_ATTR_INT] = "int64_t ",
                                      [TN_ATTR_FLOAT] = "float ",
                                      [TN_ATTR_STRING] = "const char *",
                                      [TN_ATTR_OBJECT] = NULL};
  for (size_t i = 0; i < node->attrs.count; i++) {
    const tn_attr *attr = &node->attrs.items[i];
    if (attr->is_list || !types[attr->kind]) continue;
    tn_text_printf(list, "%s%s%s = @%s", list->length ? ", " : "", types[attr->kind], attr->name, attr->name);
  }
}

/* `onnx` may be NULL; `labels` names the outputs, unless it is NULL; `shapes` is NULL for a function of single
 * elements. */
static tn_status append_prototype(tn_scope *s, const tn_model_site *site, const tn_onnx_node *onnx,
                                  const char *const *labels, const tn_model_site_shapes *shapes, tn_text *text) {
  static const int64_t unknown = -1;
  int batch = shapes ? batch_rank(site, shapes) : 0;
  tn_text list = {.context = s->context};
  bool takes_arrays = false, returns = false;
  for (size_t i = 0; i < site->input_count; i++) {
    tn_dtype dtype = site->input_types[i];
    tn_text_printf(&list, "%s", i ? ", " : "");
    takes_arrays |= append_input(&list, i, dtype, shapes ? extents_of(dtype, shapes->inputs[i], batch) : TN_SCALAR);
  }
  if (onnx) append_attributes(onnx, &list);
  for (size_t i = 0; i < site->output_count; i++) {
    tn_shape shape = shapes ? shapes->outputs[i] : TN_SCALAR;
    tn_shape extents = extents_of(site->output_types[i], shape, batch);
    if (shape.rank < 0 && takes_arrays && site->output_types[i] != TN_STRING) extents = (tn_shape){1, &unknown};
    returns = site->output_count == 1 && !labels && !extents.rank;
    if (returns) break;
    char name[32];
    snprintf(name, sizeof name, "y%zu", i);
    tn_text_printf(&list, "%s", list.length ? ", " : "");
    append_output(&list, labels ? labels[i] : name, i, site->output_types[i], extents);
  }
  tn_text_printf(text, "%sFUNCTION(%s)", returns ? c_type(site->output_types[0]) : "void ",
                 list.length ? tn_text_string(&list) : "void");
  tn_status status = tn_text_status(s, &list);
  tn_text_free(&list);
  return status == TN_OK ? tn_text_status(s, text) : status;
}

/* The rank that the exporter noted for an output; -1 if it noted none. */
static int noted_rank(const tn_source_node *node, size_t output) {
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

const char *tn_suggest_host_binding(tn_scope *s, tn_arena *arena, const char *target, const tn_model_site *site,
                                    const tn_model_site_shapes *shapes) {
  if (*site->prototype) return tn_arena_printf(s, arena, "%s=LIBRARY:%s", target, site->prototype);
  tn_text prototype = {.context = s->context};
  tn_status status = append_prototype(s, site, NULL, NULL, shapes, &prototype);
  const char *binding = status == TN_OK ? tn_arena_printf(s, arena, "%s=LIBRARY:%s", target, prototype.bytes) : NULL;
  tn_text_free(&prototype);
  return binding;
}

const char *tn_suggest_binding(const tn_visit *visit, tn_arena *arena, const tn_model_site *site) {
  tn_scope *s = visit->reading.s;
  if (!site->is_missing_op)
    return tn_suggest_host_binding(s, arena, *site->token ? site->token : site->name, site, NULL);
  const tn_source_node *node = &visit->reading.sheet->nodes[visit->node];
  if (!may_be_function(&visit->reading, node)) return "";
  const char **labels = tn_arena_allocate(s, arena, site->output_count, sizeof *labels);
  if (!labels) return NULL;
  for (size_t i = 0; i < site->output_count; i++)
    if (!(labels[i] = tn_output_label(visit, arena, i))) return NULL;
  tn_text prototype = {.context = s->context};
  tn_status status =
      append_prototype(s, site, node->onnx, site->output_count && *labels[0] ? labels : NULL, NULL, &prototype);
  bool parses = false;
  if (status == TN_OK) status = try_parsing(s, prototype.bytes, &parses);
  const char *binding = NULL;
  if (status == TN_OK)
    binding = parses ? tn_arena_printf(s, arena, "%s=LIBRARY:%s", site->op_type, prototype.bytes) : "";
  tn_text_free(&prototype);
  return binding;
}
