#include "formats/recording/format.h"
#include "executor/tensor/attr.h"

enum { LIST_BIT = 0x10 };

void tn_cursor_refuse(tn_cursor *cursor) {
  if (cursor->status == TN_OK) cursor->status = TN_DATA_LOSS;
  cursor->at = cursor->end;
}

/* Passes on what an allocation gave. */
static void *made(tn_cursor *cursor, void *block) {
  if (!block) {
    cursor->status = tn_failure(cursor->scope);
    cursor->at = cursor->end;
  }
  return block;
}

uint64_t tn_take_number(tn_cursor *cursor) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
    uint8_t byte = *cursor->at++;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  tn_cursor_refuse(cursor);
  return 0;
}

uint64_t tn_take_at_most(tn_cursor *cursor, uint64_t most) {
  uint64_t value = tn_take_number(cursor);
  if (value <= most) return value;
  tn_cursor_refuse(cursor);
  return 0;
}

static size_t take_count(tn_cursor *cursor) {
  uint64_t count = tn_take_number(cursor);
  if (count <= (size_t)(cursor->end - cursor->at)) return count;
  tn_cursor_refuse(cursor);
  return 0;
}

double tn_take_double(tn_cursor *cursor) {
  double value = 0;
  if ((size_t)(cursor->end - cursor->at) < sizeof value) {
    tn_cursor_refuse(cursor);
  } else {
    memcpy(&value, cursor->at, sizeof value);
    cursor->at += sizeof value;
  }
  return value;
}

tn_string tn_take_text(tn_cursor *cursor) {
  size_t length = take_count(cursor);
  const char *bytes = (const char *)cursor->at;
  cursor->at += length;
  const char *copy = length ? made(cursor, tn_arena_text(cursor->scope, cursor->arena, bytes, length)) : NULL;
  return copy ? (tn_string){length, copy} : (tn_string){0, ""};
}

tn_dtype tn_take_dtype(tn_cursor *cursor) {
  tn_dtype dtype = (tn_dtype)tn_take_at_most(cursor, TN_DTYPE_LIMIT - 1);
  if (dtype == TN_NO_DTYPE || tn_dtype_in(dtype, TN_ALL_DTYPES)) return dtype;
  tn_cursor_refuse(cursor);
  return TN_NO_DTYPE;
}

tn_shape tn_take_shape(tn_cursor *cursor) {
  int rank = (int)tn_take_at_most(cursor, TN_MAX_RANK + 1) - 1;
  if (rank <= 0) return (tn_shape){rank, NULL};
  int64_t *dims = made(cursor, tn_arena_allocate(cursor->scope, cursor->arena, (size_t)rank, sizeof *dims));
  if (!dims) return TN_ANY_SHAPE;
  int64_t product = 1;
  for (int i = 0; i < rank; i++) {
    dims[i] = (int64_t)(tn_take_at_most(cursor, (uint64_t)INT64_MAX + 1) - 1);
    if (dims[i] > 0 && !tn_size_multiply(product, dims[i], &product)) tn_cursor_refuse(cursor);
  }
  return (tn_shape){rank, dims};
}

void *tn_take_array(tn_cursor *cursor, size_t item_size, size_t *count) {
  *count = take_count(cursor);
  void *items = *count ? made(cursor, tn_arena_zeroed(cursor->scope, cursor->arena, *count, item_size)) : NULL;
  if (!items) *count = 0;
  return items;
}

static size_t attr_room(const tn_attr *attr) {
  size_t room = strlen(attr->name) + (2 + attr->count) * TN_MAX_VARINT + 1;
  const void *values = tn_attr_values(attr);
  for (size_t i = 0; i < attr->count; i++) switch (attr->kind) {
    case TN_ATTR_STRING: room += ((const tn_string *)values)[i].length; break;
    case TN_ATTR_SHAPE: room += tn_shape_room(((const tn_shape *)values)[i]); break;
    case TN_ATTR_TENSOR: room += tn_shape_room(((tn_tensor *const *)values)[i]->shape); break;
    case TN_ATTR_GRAPH: room += strlen(tn_graph_name(((tn_graph *const *)values)[i])); break;
    default: return room;
    }
  return room;
}

size_t tn_attrs_room(tn_attrs attrs) {
  size_t room = TN_MAX_VARINT;
  for (size_t i = 0; i < attrs.count; i++) room += attr_room(&attrs.items[i]);
  return room;
}

static uint8_t *put_attr_value(uint8_t *at, tn_attr_kind kind, const void *values, size_t i) {
  switch (kind) {
  case TN_ATTR_INT: {
    uint64_t bits = ((const uint64_t *)values)[i];
    return tn_put_number(at, bits << 1 ^ -(bits >> 63));
  }
  case TN_ATTR_FLOAT: return tn_put_bytes(at, (const double *)values + i, sizeof(double));
  case TN_ATTR_BOOL: return tn_put_number(at, ((const bool *)values)[i]);
  case TN_ATTR_STRING: {
    tn_string text = ((const tn_string *)values)[i];
    return tn_put_text(at, text.bytes, text.length);
  }
  case TN_ATTR_TYPE: return tn_put_number(at, ((const tn_dtype *)values)[i]);
  case TN_ATTR_SHAPE: return tn_put_shape(at, ((const tn_shape *)values)[i]);
  case TN_ATTR_TENSOR: {
    const tn_tensor *tensor = ((tn_tensor *const *)values)[i];
    return tn_put_shape(tn_put_number(at, tensor->dtype), tensor->shape);
  }
  default: {
    const char *name = tn_graph_name(((tn_graph *const *)values)[i]);
    return tn_put_text(at, name, strlen(name));
  }
  }
}

uint8_t *tn_put_attrs(uint8_t *at, tn_attrs attrs) {
  size_t stored = 0;
  for (size_t i = 0; i < attrs.count; i++) stored += attrs.items[i].kind != TN_ATTR_OBJECT;
  at = tn_put_number(at, stored);
  for (size_t i = 0; i < attrs.count; i++) {
    const tn_attr *attr = &attrs.items[i];
    if (attr->kind == TN_ATTR_OBJECT) continue;
    at = tn_put_text(at, attr->name, strlen(attr->name));
    *at++ = (uint8_t)((attr->kind == TN_ATTR_GRAPH ? TN_ATTR_STRING : attr->kind) | (attr->is_list ? LIST_BIT : 0));
    if (attr->is_list) at = tn_put_number(at, attr->count);
    for (size_t j = 0; j < attr->count; j++) at = put_attr_value(at, attr->kind, tn_attr_values(attr), j);
  }
  return at;
}

static tn_tensor *take_spec(tn_cursor *cursor) {
  tn_dtype dtype = tn_take_dtype(cursor);
  tn_shape shape = tn_take_shape(cursor);
  if (dtype == TN_NO_DTYPE) tn_cursor_refuse(cursor);
  if (cursor->status != TN_OK) return NULL;
  tn_tensor *spec = tn_spec_new(cursor->scope, dtype, shape, NULL, NULL);
  bool is_held = spec && tn_arena_hold(cursor->scope, cursor->arena, spec) == TN_OK;
  tn_release(spec);
  return made(cursor, is_held ? spec : NULL);
}

static void take_attr_value(tn_cursor *cursor, tn_attr_kind kind, void *values, size_t i) {
  switch (kind) {
  case TN_ATTR_INT: {
    uint64_t bits = tn_take_number(cursor);
    ((uint64_t *)values)[i] = bits >> 1 ^ -(bits & 1);
    break;
  }
  case TN_ATTR_FLOAT: ((double *)values)[i] = tn_take_double(cursor); break;
  case TN_ATTR_BOOL: ((bool *)values)[i] = tn_take_at_most(cursor, 1); break;
  case TN_ATTR_STRING: ((tn_string *)values)[i] = tn_take_text(cursor); break;
  case TN_ATTR_TYPE: ((tn_dtype *)values)[i] = (tn_dtype)tn_take_at_most(cursor, INT32_MAX); break;
  case TN_ATTR_SHAPE: ((tn_shape *)values)[i] = tn_take_shape(cursor); break;
  default: ((tn_tensor **)values)[i] = take_spec(cursor);
  }
}

tn_attrs tn_take_attrs(tn_cursor *cursor) {
  size_t count;
  tn_attr *attrs = tn_take_array(cursor, sizeof *attrs, &count);
  for (size_t i = 0; i < count; i++) {
    tn_attr *attr = &attrs[i];
    attr->name = tn_take_text(cursor).bytes;
    uint64_t kind = tn_take_at_most(cursor, LIST_BIT | TN_ATTR_TENSOR);
    attr->is_list = kind & LIST_BIT;
    attr->kind = (tn_attr_kind)(kind & ~(uint64_t)LIST_BIT);
    if (attr->kind < TN_ATTR_INT || attr->kind > TN_ATTR_TENSOR) {
      tn_cursor_refuse(cursor);
      return TN_NO_ATTRS;
    }
    attr->count = 1;
    void *values = &attr->as;
    if (attr->is_list) attr->as.items = values = tn_take_array(cursor, tn_attr_value_size(attr->kind), &attr->count);
    for (size_t j = 0; j < attr->count; j++) take_attr_value(cursor, attr->kind, values, j);
  }
  return (tn_attrs){count, attrs};
}
