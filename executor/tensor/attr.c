#include "executor/tensor/attr.h"
#include "executor/tensor/tensor.h"
#include <string.h>

#define ONE(attr_kind, member, value) ((tn_attr){.name = name, .kind = attr_kind, .count = 1, .as.member = value})

tn_attr tn_attr_int(const char *name, int64_t value) { return ONE(TN_ATTR_INT, integer, value); }
tn_attr tn_attr_float(const char *name, double value) { return ONE(TN_ATTR_FLOAT, real, value); }
tn_attr tn_attr_bool(const char *name, bool value) { return ONE(TN_ATTR_BOOL, boolean, value); }
tn_attr tn_attr_type(const char *name, tn_dtype value) { return ONE(TN_ATTR_TYPE, type, value); }
tn_attr tn_attr_shape(const char *name, tn_shape value) { return ONE(TN_ATTR_SHAPE, shape, value); }
tn_attr tn_attr_tensor(const char *name, tn_tensor *value) { return ONE(TN_ATTR_TENSOR, tensor, value); }
tn_attr tn_attr_graph(const char *name, tn_graph *value) { return ONE(TN_ATTR_GRAPH, graph, value); }

tn_attr tn_attr_string(const char *name, const char *text) {
  return ONE(TN_ATTR_STRING, string, ((tn_string){text ? strlen(text) : 0, text ? text : ""}));
}

tn_attr tn_attr_list(const char *name, tn_attr_kind kind, size_t count, const void *items) {
  return (tn_attr){.name = name, .kind = kind, .is_list = true, .count = count, .as.items = items};
}

tn_attr tn_attr_ints(const char *name, tn_shape values) {
  return tn_attr_list(name, TN_ATTR_INT, (size_t)TN_MAX(values.rank, 0), values.dims);
}

const tn_attr *tn_attrs_find(tn_attrs attrs, const char *name) {
  if (!name) return NULL;
  char first = name[0]; /* two letters tell most names apart, with no call */
  for (size_t i = 0; i < attrs.count; i++) {
    const char *other = attrs.items[i].name;
    if (TN_UNLIKELY(other && other[0] == first) && (!first || other[1] == name[1]) && !strcmp(other, name))
      return &attrs.items[i];
  }
  return NULL;
}

static const struct {
  const char *name;
  size_t size;
} kinds[] = {
    [0] = {"invalid", 0},
    [TN_ATTR_INT] = {"int", sizeof(int64_t)},
    [TN_ATTR_FLOAT] = {"float", sizeof(double)},
    [TN_ATTR_BOOL] = {"bool", sizeof(bool)},
    [TN_ATTR_STRING] = {"string", sizeof(tn_string)},
    [TN_ATTR_TYPE] = {"type", sizeof(tn_dtype)},
    [TN_ATTR_SHAPE] = {"shape", sizeof(tn_shape)},
    [TN_ATTR_TENSOR] = {"tensor", sizeof(void *)},
    [TN_ATTR_GRAPH] = {"graph", sizeof(void *)},
    [TN_ATTR_OBJECT] = {"object", sizeof(void *)},
};

size_t tn_attr_value_size(tn_attr_kind kind) { return kinds[(unsigned)kind < TN_COUNT_OF(kinds) ? kind : 0].size; }

const char *tn_attr_kind_name(tn_attr_kind kind) { return kinds[(unsigned)kind < TN_COUNT_OF(kinds) ? kind : 0].name; }

static bool strings_equal(tn_string a, tn_string b) {
  return a.length == b.length && (!a.length || !memcmp(a.bytes, b.bytes, a.length));
}

bool tn_attr_is(const tn_attr *attr, const char *text) {
  return attr && attr->kind == TN_ATTR_STRING && !attr->is_list &&
         strings_equal(attr->as.string, (tn_string){strlen(text), text});
}

static bool is_sound_shape(tn_shape shape) {
  if (shape.rank < TN_UNKNOWN || shape.rank > TN_MAX_RANK || (shape.rank > 0 && !shape.dims)) return false;
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] < TN_UNKNOWN) return false;
  return true;
}

/* Returns what is wrong with one value, or NULL. */
static const char *fault_of(tn_attr_kind kind, const void *values, size_t i) {
  if (kind == TN_ATTR_STRING) {
    tn_string string = ((const tn_string *)values)[i];
    return string.length && !string.bytes ? "a string with no bytes" : NULL;
  }
  if (kind == TN_ATTR_TYPE)
    return tn_dtype_in(((const tn_dtype *)values)[i], TN_ALL_DTYPES) ? NULL : "a type that is not supported";
  if (kind == TN_ATTR_SHAPE)
    return is_sound_shape(((const tn_shape *)values)[i]) ? NULL : "a shape with a negative or too many dimensions";
  const void *object = ((void *const *)values)[i];
  if (kind == TN_ATTR_GRAPH)
    return object && ((const tn_object *)object)->type->graph_name ? NULL : "something that is not a graph";
  if (kind == TN_ATTR_OBJECT) return NULL;
  const tn_tensor *tensor = tn_object_as(object, &tn_tensor_class);
  return tensor && tensor->data ? NULL : "a tensor that is not concrete";
}

tn_status tn_attr_validate(tn_scope *s, const tn_attr *attr) {
  if (!attr->name) return tn_fail(s, TN_INVALID_ARGUMENT, "an attr has no name");
  if (attr->is_list && !attr->count) return TN_OK;
  const void *values = tn_attr_values(attr);
  if (!tn_attr_value_size(attr->kind) || !values || (!attr->is_list && attr->count != 1))
    return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' has no value of a known kind", attr->name);
  if (attr->kind < TN_ATTR_STRING) return TN_OK;
  for (size_t i = 0; i < attr->count; i++) {
    if (attr->kind >= TN_ATTR_TENSOR && !((void *const *)values)[i]) return tn_fail_null(s, attr->name);
    const char *fault = fault_of(attr->kind, values, i);
    if (fault) return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' holds %s", attr->name, fault);
  }
  return TN_OK;
}

tn_status tn_attr_copy(tn_scope *s, tn_arena *arena, const tn_attr *attr, tn_attr *copy) {
  *copy = *attr;
  void *values = &copy->as;
  if (!(copy->name = tn_arena_text(s, arena, attr->name, strlen(attr->name)))) return tn_failure(s);
  if (copy->is_list &&
      !(copy->as.items = values = tn_arena_copy(s, arena, copy->as.items, copy->count, tn_attr_value_size(copy->kind))))
    return tn_failure(s);
  for (size_t i = 0; i < copy->count; i++) {
    if (copy->kind == TN_ATTR_STRING) {
      tn_string *string = (tn_string *)values + i;
      if (!(string->bytes = tn_arena_text(s, arena, string->bytes, string->length))) return tn_failure(s);
    } else if (copy->kind == TN_ATTR_SHAPE) {
      tn_shape *shape = (tn_shape *)values + i;
      shape->dims = tn_arena_copy(s, arena, shape->dims, (size_t)TN_MAX(shape->rank, 0), sizeof(int64_t));
      if (!shape->dims) return tn_failure(s);
    } else if (copy->kind == TN_ATTR_TENSOR) {
      tn_tensor **tensor = (tn_tensor **)values + i;
      *tensor = tn_arena_adopt(s, arena, tn_tensor_keep(s, *tensor));
      if (!*tensor) return tn_failure(s);
    } else if (copy->kind > TN_ATTR_TENSOR) {
      TN_TRY(tn_arena_hold(s, arena, ((void **)values)[i]));
    }
  }
  return TN_OK;
}

tn_status tn_attrs_copy(tn_scope *s, tn_arena *arena, tn_attrs attrs, tn_attrs *copy) {
  tn_attr *items = tn_arena_allocate(s, arena, attrs.count, sizeof *items);
  if (!items) return tn_failure(s);
  for (size_t i = 0; i < attrs.count; i++) TN_TRY(tn_attr_copy(s, arena, &attrs.items[i], &items[i]));
  *copy = (tn_attrs){attrs.count, items};
  return TN_OK;
}

bool tn_attr_equal(const tn_attr *a, const tn_attr *b) {
  if (a->is_list != b->is_list || a->count != b->count || strcmp(a->name, b->name) != 0) return false;
  if (!a->count) return true;
  if (a->kind != b->kind) return false;
  const void *left = tn_attr_values(a), *right = tn_attr_values(b);
  for (size_t i = 0; i < a->count; i++) {
    bool equal;
    switch (a->kind) {
    case TN_ATTR_STRING: equal = strings_equal(((const tn_string *)left)[i], ((const tn_string *)right)[i]); break;
    case TN_ATTR_SHAPE: equal = tn_shape_equal(((const tn_shape *)left)[i], ((const tn_shape *)right)[i]); break;
    case TN_ATTR_TENSOR:
      equal = tn_tensor_identical(((tn_tensor *const *)left)[i], ((tn_tensor *const *)right)[i]);
      break;
    default: return !memcmp(left, right, a->count * tn_attr_value_size(a->kind));
    }
    if (!equal) return false;
  }
  return true;
}

uint64_t tn_attr_hash(const tn_attr *attr) {
  uint64_t hash = tn_hash_mix((unsigned char)attr->name[0], attr->count);
  const void *values = tn_attr_values(attr);
  for (size_t i = 0; i < attr->count; i++) {
    const tn_string *string = (const tn_string *)values + (attr->kind == TN_ATTR_STRING ? i : 0);
    switch (attr->kind) {
    case TN_ATTR_STRING: hash = tn_hash_mix(hash, tn_hash_bytes(string->bytes, string->length)); break;
    case TN_ATTR_SHAPE: hash = tn_hash_mix(hash, (uint64_t)((const tn_shape *)values)[i].rank); break;
    case TN_ATTR_TENSOR: hash = tn_hash_mix(hash, ((tn_tensor *const *)values)[i]->count); break;
    default: return tn_hash_mix(hash, tn_hash_bytes(values, attr->count * tn_attr_value_size(attr->kind)));
    }
  }
  return hash;
}
