/* Attrs from their messages. */
#include "formats/model/model.h"

/* Where the values of an attr stand in its message, whether it is one or a list. */
typedef struct stored {
  tn_attr_kind kind;
  size_t count;
  const void *items;
} stored;

static stored stored_list(const TnPb__AttrList *list, const tn_attr_def *def) {
  if (list->n_s) return (stored){TN_ATTR_STRING, list->n_s, list->s};
  if (list->n_i) return (stored){TN_ATTR_INT, list->n_i, list->i};
  if (list->n_f) return (stored){TN_ATTR_FLOAT, list->n_f, list->f};
  if (list->n_b) return (stored){TN_ATTR_BOOL, list->n_b, list->b};
  if (list->n_type) return (stored){TN_ATTR_TYPE, list->n_type, list->type};
  if (list->n_shape) return (stored){TN_ATTR_SHAPE, list->n_shape, list->shape};
  if (list->n_tensor) return (stored){TN_ATTR_TENSOR, list->n_tensor, list->tensor};
  return (stored){def ? def->value.kind : TN_ATTR_INT, 0, NULL};
}

static stored stored_values(const TnPb__AttrValue *value, const tn_attr_def *def) {
  switch (value ? value->value_case : TN_PB__ATTR_VALUE__VALUE__NOT_SET) {
  case TN_PB__ATTR_VALUE__VALUE_LIST: return stored_list(value->list, def);
  case TN_PB__ATTR_VALUE__VALUE_S: return (stored){TN_ATTR_STRING, 1, &value->s};
  case TN_PB__ATTR_VALUE__VALUE_I: return (stored){TN_ATTR_INT, 1, &value->i};
  case TN_PB__ATTR_VALUE__VALUE_F: return (stored){TN_ATTR_FLOAT, 1, &value->f};
  case TN_PB__ATTR_VALUE__VALUE_B: return (stored){TN_ATTR_BOOL, 1, &value->b};
  case TN_PB__ATTR_VALUE__VALUE_TYPE: return (stored){TN_ATTR_TYPE, 1, &value->type};
  case TN_PB__ATTR_VALUE__VALUE_SHAPE: return (stored){TN_ATTR_SHAPE, 1, &value->shape};
  case TN_PB__ATTR_VALUE__VALUE_TENSOR: return (stored){TN_ATTR_TENSOR, 1, &value->tensor};
  default: return (stored){def ? def->value.kind : TN_ATTR_INT, 0, NULL}; /* old files write an empty list so */
  }
}

static tn_status convert_type(tn_scope *s, TnPb__DataType type, tn_dtype *dtype) {
  *dtype = tn_dtype_from_proto((int)type);
  if (*dtype) return TN_OK;
  const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(&tn_pb__data_type__descriptor, (int)type);
  return tn_fail(s, TN_UNSUPPORTED, "the type %s (number %d) is not supported", known ? known->name : "unknown",
                 (int)type);
}

static tn_status convert_value(tn_scope *s, tn_source *source, tn_arena *arena, stored from, size_t i, void *to) {
  switch (from.kind) {
  case TN_ATTR_INT: ((int64_t *)to)[i] = ((const int64_t *)from.items)[i]; return TN_OK;
  case TN_ATTR_FLOAT: ((double *)to)[i] = ((const float *)from.items)[i]; return TN_OK;
  case TN_ATTR_BOOL: ((bool *)to)[i] = ((const protobuf_c_boolean *)from.items)[i]; return TN_OK;
  case TN_ATTR_STRING: ((tn_string *)to)[i] = tn_string_of(((const ProtobufCBinaryData *)from.items)[i]); return TN_OK;
  case TN_ATTR_TYPE: return convert_type(s, ((const TnPb__DataType *)from.items)[i], (tn_dtype *)to + i);
  case TN_ATTR_SHAPE: return tn_shape_from_proto(s, arena, ((TnPb__Shape *const *)from.items)[i], (tn_shape *)to + i);
  default: {
    tn_tensor *tensor = ((tn_tensor **)to)[i] = tn_source_tensor(s, source, ((TnPb__Tensor *const *)from.items)[i]);
    return tn_arena_adopt(s, arena, tensor) ? TN_OK : tn_failure(s);
  }
  }
}

tn_status tn_attr_from_proto(tn_scope *s, tn_source *source, tn_arena *arena, const TnPb__Attr *proto,
                             const tn_attr_def *def, tn_attr *attr) {
  if (proto->value && proto->value->value_case == TN_PB__ATTR_VALUE__VALUE_PLACEHOLDER)
    return tn_fail(s, TN_UNSUPPORTED, "attr '%s' is left to the caller as '$%s'; generic functions are not supported",
                   proto->key, proto->value->placeholder);
  stored from = stored_values(proto->value, def);
  *attr = (tn_attr){.name = proto->key, .kind = from.kind, .count = from.count};
  attr->is_list = !from.count || proto->value->value_case == TN_PB__ATTR_VALUE__VALUE_LIST;
  void *values = &attr->as;
  if (attr->is_list) {
    attr->as.items = values = tn_arena_allocate(s, arena, from.count, tn_attr_value_size(from.kind));
    if (!values) return tn_failure(s);
  }
  for (size_t i = 0; i < from.count; i++)
    if (convert_value(s, source, arena, from, i, values) != TN_OK) return tn_fail_within(s, "attr '%s'", proto->key);
  return TN_OK;
}

void tn_restore_exact_floats(const tn_source_node *node, tn_attr *attr) {
  size_t prefix = strlen(TN_ATTR_EXACT_PREFIX);
  for (size_t i = 0; i < node->proto->n_attr; i++) {
    const char *key = node->proto->attr[i]->key;
    if (strncmp(key, TN_ATTR_EXACT_PREFIX, prefix) != 0 || strcmp(key + prefix, attr->name) != 0) continue;
    tn_string exact = tn_source_string(node, key);
    double *values = (double *)tn_attr_values(attr);
    for (size_t k = 0; exact.length == attr->count * sizeof *values && k < attr->count; k++) {
      double value;
      memcpy(&value, exact.bytes + k * sizeof value, sizeof value);
      if ((float)value == values[k]) values[k] = value; /* unless someone has edited the attr since */
    }
  }
}
