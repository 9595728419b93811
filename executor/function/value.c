/* Making and reading values. */
#include "executor/function/value.h"
#include "executor/base/sized.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool tn_cell_pin(tn_cell *cell) {
  unsigned pins = atomic_load(&cell->pins);
  while (pins && !atomic_compare_exchange_weak(&cell->pins, &pins, pins + 1)) {
  }
  return pins != 0;
}

void tn_cell_unpin(tn_cell *cell) {
  if (atomic_fetch_sub(&cell->pins, 1) == 1 && cell->destroy) cell->destroy(cell->user);
}

static void finish_nest(tn_object *object) {
  tn_nest *nest = (tn_nest *)object;
  for (size_t i = 0; i < nest->count; i++) tn_release(nest->items[i]);
  tn_release(nest->name);
  tn_release(nest->keys);
  if (nest->kind != TN_VALUE_OBJECT || !nest->as.cell) return;
  tn_cell_unpin(nest->as.cell);
  tn_release(nest->as.cell);
}

const tn_class tn_nest_class = {.name = "value", .finish = finish_nest, .is_value = true};
static const tn_class cell_class = {.name = "object"};

tn_nest *tn_nest_new(tn_scope *s, tn_value_kind kind, size_t extra) {
  tn_nest *nest = s ? tn_object_new(s, &tn_nest_class, sizeof *nest + extra) : NULL;
  if (!nest) return NULL;
  nest->kind = kind;
  nest->size = 1;
  return nest;
}

/* Plain values */

static tn_value new_plain(tn_scope *s, tn_value_kind kind, int64_t bits) {
  tn_nest *nest = tn_nest_new(s, kind, 0);
  if (!nest) return NULL;
  nest->as.integer = bits;
  nest->hash = tn_hash_mix(tn_hash_mix(0, kind), (uint64_t)bits);
  return tn_scope_adopt(s, nest);
}

tn_value tn_value_none(tn_scope *s) { return new_plain(s, TN_VALUE_NONE, 0); }
tn_value tn_value_bool(tn_scope *s, bool value) { return new_plain(s, TN_VALUE_BOOL, value); }
tn_value tn_value_int(tn_scope *s, int64_t value) { return new_plain(s, TN_VALUE_INT, value); }

/* Floats compare by their bits, since a body can tell 0.0 from -0.0; all NaNs are made one. */
tn_value tn_value_float(tn_scope *s, double value) {
  if (isnan(value)) value = NAN;
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return new_plain(s, TN_VALUE_FLOAT, bits);
}

tn_nest *tn_nest_string(tn_scope *s, const char *text) {
  size_t length = strlen(text);
  tn_nest *nest = tn_nest_new(s, TN_VALUE_STRING, length + 1);
  if (!nest) return NULL;
  nest->as.text = memcpy(nest + 1, text, length + 1);
  nest->hash = tn_hash_bytes(text, length);
  return nest;
}

tn_value tn_value_string(tn_scope *s, const char *text) {
  if (s && text) return tn_scope_adopt(s, tn_nest_string(s, text));
  tn_fail_null(s, "the text of a string value");
  return NULL;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int tn_key_compare(const tn_nest *a, const tn_nest *b) {
  if (a == b) return 0;
  if (!a || !b) return a ? 1 : -1;
  if (a->kind != b->kind) return ORDER(a->kind, b->kind);
  if (a->kind == TN_VALUE_STRING) return strcmp(a->as.text, b->as.text);
  if (a->kind == TN_VALUE_FLOAT && a->as.integer < 0 && b->as.integer < 0) return ORDER(b->as.integer, a->as.integer);
  if (a->kind != TN_VALUE_TUPLE) return ORDER(a->as.integer, b->as.integer);
  for (size_t i = 0; i < a->count && i < b->count; i++) {
    int order = tn_key_compare(a->items[i], b->items[i]);
    if (order) return order;
  }
  return ORDER(a->count, b->count);
}

static bool is_key(tn_value value) {
  tn_value_kind kind = tn_value_kind_of(value);
  if (kind != TN_VALUE_TUPLE) return tn_kind_is_plain(kind);
  const tn_nest *tuple = value;
  for (size_t i = 0; i < tuple->count; i++)
    if (!is_key(tuple->items[i])) return false;
  return true;
}

/* Nests */

tn_shape tn_typed_shape(const tn_tensor *tensor, bool varies, int64_t dims[TN_MAX_RANK]) {
  if (!varies || tensor->shape.rank < 1) return tensor->shape;
  memcpy(dims, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof *dims);
  dims[0] = TN_UNKNOWN;
  return (tn_shape){tensor->shape.rank, dims};
}

static uint64_t mix_content(uint64_t hash, const tn_tensor *content) {
  if (!content) return hash;
  uint64_t own = tn_tensor_type_hash(content->dtype, content->shape);
  return tn_hash_mix(hash, mix_content(own, tn_typed_content(content, true)));
}

static uint64_t hash_tensor(const tn_tensor *tensor, bool varies) {
  int64_t dims[TN_MAX_RANK];
  uint64_t hash = tn_tensor_type_hash(tensor->dtype, tn_typed_shape(tensor, varies, dims));
  return mix_content(hash, tn_typed_content(tensor, false));
}

tn_status tn_nest_summarize(tn_scope *s, tn_nest *nest) {
  nest->hash = tn_label_hash(nest->kind, nest->name, nest->keys);
  nest->size = 1 + (nest->keys ? nest->keys->size : 0);
  nest->depth = 1;
  for (size_t i = 0; i < nest->count; i++) {
    tn_value item = nest->items[i];
    if (TN_UNLIKELY(!item)) return tn_fail_null(s, "an item");
    if (tn_value_is_tensor(item)) {
      const tn_tensor *tensor = item;
      nest->hash = tn_hash_mix(nest->hash, hash_tensor(tensor, i < nest->as.varying));
      nest->has_resources |= tensor->dtype == TN_RESOURCE;
      nest->tensor_count++;
      nest->size++;
      continue;
    }
    const tn_nest *inner = tn_object_as(item, &tn_nest_class);
    if (TN_UNLIKELY(!inner))
      return tn_fail(s, TN_INVALID_ARGUMENT, "item %zu is a %s, which is no value", i,
                     ((const tn_object *)item)->type->name);
    nest->hash = tn_hash_mix(nest->hash, inner->hash);
    nest->has_objects |= inner->has_objects;
    nest->has_resources |= inner->has_resources;
    nest->tensor_count += inner->tensor_count;
    nest->depth = TN_MAX(nest->depth, inner->depth + 1);
    if (!tn_size_add(nest->size, inner->size, &nest->size)) nest->size = SIZE_MAX / 2;
  }
  if (nest->size <= TN_MIN(s->context->options.max_nodes, (size_t)INT32_MAX)) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "a nest of %zu values is over the limit of %zu (max_nodes)", nest->size,
                 s->context->options.max_nodes);
}

/* A nest with room for its items, and none yet. */
static tn_nest *begin_nest(tn_scope *s, const tn_nest *like) {
  size_t bytes;
  if (like->count > s->context->options.max_nodes || !tn_size_multiply(like->count, sizeof(tn_value), &bytes)) {
    tn_fail(s, TN_LIMIT_EXCEEDED, "a nest of %zu items is over the limit of %zu (max_nodes)", like->count,
            s->context->options.max_nodes);
    return NULL;
  }
  tn_nest *nest = tn_nest_new(s, like->kind, bytes);
  if (!nest) return NULL;
  nest->name = tn_retain(like->name);
  nest->keys = tn_retain(like->keys);
  nest->as.varying = like->as.varying;
  nest->items = (tn_value *)(nest + 1);
  return nest;
}

tn_nest *tn_nest_generate(tn_scope *s, const tn_nest *like, tn_item_maker make, void *user) {
  tn_nest *nest = begin_nest(s, like);
  if (!nest) return NULL;
  tn_value *items = (tn_value *)(nest + 1);
  for (; nest->count < like->count; nest->count++) {
    items[nest->count] = make(s, nest->count, user);
    if (!items[nest->count]) break;
  }
  if (nest->count == like->count && tn_nest_summarize(s, nest) == TN_OK) return nest;
  tn_release(nest);
  return NULL;
}

static tn_value retain_item(tn_scope *s, size_t index, void *items) {
  tn_value item = ((const tn_value *)items)[index];
  if (!item) tn_fail_null(s, "an item");
  return tn_retain(item);
}

tn_nest *tn_nest_like(tn_scope *s, const tn_nest *like, const tn_value *items) {
  if (items || !like->count) return tn_nest_generate(s, like, retain_item, (void *)items);
  tn_fail_null(s, "the array of items");
  return NULL;
}

/* Hands a new nest to the user. The limit on depth applies here, so that the library may wrap any nest in one more. */
static tn_value publish(tn_scope *s, tn_nest *nest) {
  if (!nest) return NULL;
  if (nest->depth <= s->context->options.max_nesting) return tn_scope_adopt(s, nest);
  tn_release(nest);
  tn_fail(s, TN_LIMIT_EXCEEDED, "values are nested more than %d deep (max_nesting)", s->context->options.max_nesting);
  return NULL;
}

static tn_value new_sequence(tn_scope *s, tn_value_kind kind, tn_values items) {
  return s ? publish(s, tn_nest_like(s, &(tn_nest){.kind = kind, .count = items.count}, items.items)) : NULL;
}

tn_value tn_value_tuple(tn_scope *s, tn_values items) { return new_sequence(s, TN_VALUE_TUPLE, items); }
tn_value tn_value_list(tn_scope *s, tn_values items) { return new_sequence(s, TN_VALUE_LIST, items); }

typedef struct pair {
  tn_value key, item;
} pair;

static int compare_pairs(const void *a, const void *b) {
  return tn_key_compare(((const pair *)a)->key, ((const pair *)b)->key);
}

/* The keys in order, each with its item if there are any; to be freed. Refuses a key that comes twice. */
static pair *sort_pairs(tn_scope *s, tn_values keys, const tn_value *items, const char *what) {
  pair *pairs = tn_allocate(s, keys.count, sizeof *pairs);
  if (!pairs) return NULL;
  for (size_t i = 0; i < keys.count; i++) pairs[i] = (pair){keys.items[i], items ? items[i] : NULL};
  qsort(pairs, keys.count, sizeof *pairs, compare_pairs);
  for (size_t i = 1; i < keys.count; i++) {
    if (compare_pairs(&pairs[i - 1], &pairs[i]) != 0) continue;
    tn_text key = {.context = s->context};
    tn_key_write(&key, pairs[i].key);
    if (!tn_text_status(s, &key)) tn_fail(s, TN_INVALID_ARGUMENT, "the %s %s comes twice", what, tn_text_string(&key));
    tn_text_free(&key);
    tn_free(s->context, pairs);
    return NULL;
  }
  return pairs;
}

static tn_value key_of_pair(tn_scope *s, size_t index, void *pairs) {
  return retain_item(s, 0, &((pair *)pairs)[index].key);
}

static tn_value item_of_pair(tn_scope *s, size_t index, void *pairs) {
  return retain_item(s, 0, &((pair *)pairs)[index].item);
}

static tn_status check_keys(tn_scope *s, tn_values keys, tn_values items) {
  if (!s || (keys.count && !keys.items) || (items.count && !items.items)) return tn_fail_null(s, "a dict's array");
  if (keys.count != items.count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "a dict has %zu keys but %zu items", keys.count, items.count);
  for (size_t i = 0; i < keys.count; i++) {
    if (!keys.items[i]) return tn_fail_null(s, "a dict's key");
    if (!is_key(keys.items[i]))
      return tn_fail(s, TN_INVALID_ARGUMENT, "key %zu of a dict is %s; a key is a plain value or a tuple of keys", i,
                     tn_kind_phrase(tn_value_kind_of(keys.items[i])));
  }
  return TN_OK;
}

tn_value tn_value_dict(tn_scope *s, tn_values keys, tn_values items) {
  pair *pairs = check_keys(s, keys, items) ? NULL : sort_pairs(s, keys, items.items, "key");
  if (!pairs) return NULL;
  tn_nest like = {.kind = TN_VALUE_DICT, .count = keys.count};
  like.keys = tn_nest_generate(s, &(tn_nest){.kind = TN_VALUE_TUPLE, .count = keys.count}, key_of_pair, pairs);
  tn_nest *dict = like.keys ? tn_nest_generate(s, &like, item_of_pair, pairs) : NULL;
  tn_release(like.keys);
  tn_free(s->context, pairs);
  return publish(s, dict);
}

static tn_value string_of_name(tn_scope *s, size_t index, void *names) {
  const char *name = names ? ((const char *const *)names)[index] : NULL;
  if (name && *name) return tn_nest_string(s, name);
  tn_fail(s, TN_INVALID_ARGUMENT, "name %zu is %s", index, name ? "empty" : "NULL");
  return NULL;
}

tn_nest *tn_nest_names(tn_scope *s, tn_names names, const char *what) {
  tn_nest like = {.kind = TN_VALUE_TUPLE, .count = names.count};
  tn_nest *tuple = tn_nest_generate(s, &like, string_of_name, (void *)names.items);
  pair *pairs = tuple ? sort_pairs(s, tn_value_items(tuple), NULL, what) : NULL;
  if (!pairs) {
    tn_release(tuple);
    return NULL;
  }
  tn_free(s->context, pairs);
  return tuple;
}

static tn_value new_record(tn_scope *s, tn_nest *like, const char *name, tn_names fields, const tn_value *items) {
  if (!s || !name) {
    tn_fail_null(s, "the name of a record or composite");
    return NULL;
  }
  if (fields.count != like->count) {
    tn_fail(s, TN_INVALID_ARGUMENT, "'%s' has %zu fields but %zu items", name, fields.count, like->count);
    return NULL;
  }
  like->name = tn_nest_string(s, name);
  like->keys = like->name ? tn_nest_names(s, fields, "field") : NULL;
  tn_nest *record = like->keys ? tn_nest_like(s, like, items) : NULL;
  tn_release(like->name);
  tn_release(like->keys);
  return publish(s, record);
}

tn_value tn_value_record(tn_scope *s, const char *name, tn_names fields, tn_values items) {
  return new_record(s, &(tn_nest){.kind = TN_VALUE_RECORD, .count = items.count}, name, fields, items.items);
}

tn_value tn_value_composite(tn_scope *s, const char *name, tn_names fields, tn_list components, size_t varying) {
  if (varying > components.count) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a composite has %zu components, so %zu cannot vary", components.count, varying);
    return NULL;
  }
  tn_nest like = {.kind = TN_VALUE_COMPOSITE, .count = components.count, .as.varying = varying};
  return new_record(s, &like, name, fields, (const tn_value *)components.items);
}

/* The ragged composite */

static tn_status check_ragged(tn_scope *s, const tn_tensor *values, const tn_tensor *splits) {
  if (!s || !values || !splits) return tn_fail_null(s, "a component of a ragged value");
  if (values->shape.rank == 0) return tn_fail(s, TN_INVALID_ARGUMENT, "ragged values must not be a scalar");
  if ((splits->dtype != TN_INT32 && splits->dtype != TN_INT64) ||
      !tn_shape_compatible(splits->shape, TN_SHAPE(TN_UNKNOWN)) || tn_shape_dim(splits->shape, 0) == 0)
    return tn_fail(s, TN_INVALID_ARGUMENT, "row_splits is %s%s; it must be an int32 or int64 vector that is not empty",
                   tn_dtype_name(splits->dtype), TN_SHAPE_TEXT(splits->shape));
  if (!splits->data) return TN_OK;
  int64_t last = 0;
  for (size_t i = 0; i < splits->count; i++) {
    int64_t split = tn_tensor_integer(splits, i);
    if (i ? split < last : split != 0)
      return tn_fail(s, TN_INVALID_ARGUMENT, "row_splits[%zu] is %" PRId64 "; the splits start at 0 and never fall", i,
                     split);
    last = split;
  }
  int64_t length = tn_shape_dim(values->shape, 0);
  if (length == TN_UNKNOWN || length == last) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "row_splits ends at %" PRId64 ", but there are %" PRId64 " values", last,
                 length);
}

tn_value tn_value_ragged(tn_scope *s, tn_tensor *values, tn_tensor *row_splits) {
  if (check_ragged(s, values, row_splits)) return NULL;
  return tn_value_composite(s, "Ragged", TN_NAMES("values", "row_splits"), TN_LIST(values, row_splits), 1);
}

tn_value tn_value_ragged_spec(tn_scope *s, tn_dtype dtype, tn_shape shape) {
  if (!tn_tensor_spec(s, dtype, shape, NULL)) return NULL;
  if (shape.rank < 2 || shape.dims[1] != TN_UNKNOWN || shape.dims[0] == INT64_MAX) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a ragged shape is [rows, ?, ...], not %s", TN_SHAPE_TEXT(shape));
    return NULL;
  }
  int64_t splits = shape.dims[0] == TN_UNKNOWN ? TN_UNKNOWN : shape.dims[0] + 1;
  return tn_value_ragged(s, tn_tensor_spec(s, dtype, (tn_shape){shape.rank - 1, shape.dims + 1}, NULL),
                         tn_tensor_spec(s, TN_INT64, TN_SHAPE(splits), NULL));
}

/* The user's objects */

static tn_nest *new_object(tn_scope *s, const tn_object_def *def) {
  tn_object_def copy;
  if (!s || !def) {
    tn_fail_null(s, "the tn_object_def");
    return NULL;
  }
  if (TN_STRUCT_READ(s, tn_object_def, &copy, def)) return NULL;
  tn_nest *nest = tn_nest_new(s, TN_VALUE_OBJECT, 0);
  if (!nest) return NULL;
  nest->name = tn_nest_string(s, copy.name ? copy.name : "object");
  tn_cell *cell = nest->name ? tn_object_new(s, &cell_class, sizeof *cell) : NULL;
  if (!cell) {
    tn_release(nest);
    return NULL;
  }
  cell->identity = def;
  cell->def = copy;
  atomic_init(&cell->pins, 1);
  nest->as.cell = cell;
  nest->has_objects = true;
  return nest;
}

tn_value tn_value_object(tn_scope *s, const tn_object_def *def, void *user, tn_destructor destroy) {
  tn_nest *nest = new_object(s, def);
  if (!nest) {
    if (destroy) destroy(user);
    return NULL;
  }
  nest->as.cell->user = user;
  nest->as.cell->destroy = destroy;
  return tn_scope_adopt(s, nest);
}

/* Getters */

static const tn_nest *nest_of(tn_value value) {
  static const tn_nest nothing = {.kind = TN_NO_VALUE};
  const tn_nest *nest = tn_object_as(value, &tn_nest_class);
  return nest ? nest : &nothing;
}

tn_tensor *tn_value_as_tensor(tn_value value) { return tn_object_as(value, &tn_tensor_class); }

tn_value_kind tn_value_kind_of(tn_value value) {
  return tn_value_as_tensor(value) ? TN_VALUE_TENSOR : nest_of(value)->kind;
}

int64_t tn_value_as_int(tn_value value) {
  const tn_nest *nest = nest_of(value);
  return nest->kind == TN_VALUE_INT || nest->kind == TN_VALUE_BOOL ? nest->as.integer : 0;
}

double tn_value_as_float(tn_value value) {
  const tn_nest *nest = nest_of(value);
  if (nest->kind == TN_VALUE_INT || nest->kind == TN_VALUE_BOOL) return (double)nest->as.integer;
  return nest->kind == TN_VALUE_FLOAT ? nest->as.real : NAN;
}

const char *tn_value_as_string(tn_value value) {
  const tn_nest *nest = nest_of(value);
  return nest->kind == TN_VALUE_STRING ? nest->as.text : NULL;
}

const char *tn_value_name(tn_value value) { return tn_value_as_string(nest_of(value)->name); }
tn_values tn_value_items(tn_value value) { return (tn_values){nest_of(value)->count, nest_of(value)->items}; }
tn_values tn_value_keys(tn_value value) { return tn_value_items(nest_of(value)->keys); }

tn_value tn_value_at(tn_value value, size_t index) {
  const tn_nest *nest = nest_of(value);
  return index < nest->count ? nest->items[index] : NULL;
}

static int compare_with_key(const void *key, const void *place) {
  return tn_key_compare(key, *(const tn_value *)place);
}

static tn_value find_item(const tn_nest *nest, const tn_nest *key) {
  if (!nest->keys) return NULL;
  const tn_value *keys = nest->keys->items;
  if (nest->kind == TN_VALUE_DICT) {
    const tn_value *place = bsearch(key, keys, nest->count, sizeof *keys, compare_with_key);
    return place ? nest->items[place - keys] : NULL;
  }
  for (size_t i = 0; i < nest->count; i++)
    if (tn_key_compare(key, keys[i]) == 0) return nest->items[i];
  return NULL;
}

tn_value tn_value_get(tn_value value, const char *key) {
  return key ? find_item(nest_of(value), &(tn_nest){.kind = TN_VALUE_STRING, .as.text = key}) : NULL;
}

tn_value tn_value_find(tn_value value, tn_value key) { return is_key(key) ? find_item(nest_of(value), key) : NULL; }

void *tn_value_user(tn_value value, const tn_object_def *def) {
  const tn_nest *nest = nest_of(value);
  return nest->kind == TN_VALUE_OBJECT && nest->as.cell->identity == def ? nest->as.cell->user : NULL;
}
