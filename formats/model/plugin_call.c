/* Host calls as the op plugin for TensorFlow writes them; see docs/formats.md. TensorFlow allows an op no attr that
 * starts with '_', none that it has not declared, and no state that depends on an attr. */
#include "formats/model/source.h"
#include "ops/host/host.h"
#include <tenon/io.h>

#define NAMES "_attr_names"
#define TYPES "_attr_types"
#define VALUES "_attr_values"

void tn_adopt_plugin_call(tn_source_node *node) {
  static const char keys[][16] = {TN_ATTR_HOST_NAME,
                                  TN_ATTR_PROTOTYPE,
                                  TN_ATTR_HOST_INPUTS,
                                  TN_ATTR_HOST_OUTPUTS,
                                  "_host_key",
                                  NAMES,
                                  TYPES,
                                  VALUES};
  if (!tn_source_is(node, TN_HOST_OP) && !tn_source_is(node, TN_HOST_OP "Stateless")) return;
  if (tn_source_attr(node, TN_ATTR_PROTOTYPE) || !tn_source_attr(node, "prototype")) return;
  node->op_type = TN_HOST_OP;
  for (size_t i = 0; i < node->proto->n_attr; i++) {
    TnPb__Attr *attr = node->proto->attr[i];
    for (size_t k = 0; k < TN_COUNT_OF(keys); k++)
      if (!strcmp(attr->key, keys[k] + 1)) attr->key = (char *)keys[k];
  }
}

size_t tn_plugin_attr_count(const tn_source_node *node) {
  const TnPb__AttrValue *names = tn_source_is(node, TN_HOST_OP) ? TN_SOURCE_ATTR(node, NAMES, LIST) : NULL;
  return names ? names->list->n_s : 0;
}

static tn_attr_kind kind_of(tn_dtype dtype) {
  switch (dtype) {
  case TN_INT64: return TN_ATTR_INT;
  case TN_FLOAT64: return TN_ATTR_FLOAT;
  case TN_BOOL: return TN_ATTR_BOOL;
  case TN_STRING: return TN_ATTR_STRING;
  default: return 0;
  }
}

tn_status tn_plugin_attr(tn_scope *s, tn_arena *arena, const tn_source_node *node, size_t index, tn_attr *attr) {
  const TnPb__AttrValue *types = TN_SOURCE_ATTR(node, TYPES, LIST), *values = TN_SOURCE_ATTR(node, VALUES, LIST);
  tn_string key = tn_string_of(TN_SOURCE_ATTR(node, NAMES, LIST)->list->s[index]);
  const char *name = tn_arena_text(s, arena, key.bytes, key.length);
  if (!name) return tn_failure(s);
  bool is_whole = types && values && index < types->list->n_type && index < values->list->n_s;
  tn_dtype dtype = is_whole ? tn_dtype_from_proto((int)types->list->type[index]) : TN_NO_DTYPE;
  /* Names that start with '_' are the library's own, and are trusted. */
  if (!is_whole || !kind_of(dtype) || *name == '_')
    return tn_fail(s, TN_DATA_LOSS, "attr '%s' lacks a value, or has a name or a type that is not allowed", name);
  tn_string literal = tn_string_of(values->list->s[index]);
  const tn_tensor *spec = tn_tensor_spec(s, dtype, TN_ANY_SHAPE, NULL);
  const tn_tensor *value = spec ? tn_literal_parse(s, literal.bytes, literal.length, spec) : NULL;
  if (!value) return tn_fail_within(s, "attr '%s'", name);
  *attr = tn_attr_list(name, kind_of(dtype), value->count, value->data); /* the scope holds it */
  attr->is_list = value->shape.rank > 0;
  if (!attr->is_list) memcpy(&attr->as, value->data, tn_dtype_size(dtype));
  return TN_OK;
}
