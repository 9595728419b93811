#include "ops/lookup/lookup.h"
#include "executor/tensor/resource.h"
#include "ops/lookup/entries.h"
#include <string.h>

struct tn_lookup {
  const tn_context *context;
  tn_lookup_spec spec;
  tn_tensor *value_spec; /* holds the spec's shape */

  pthread_rwlock_t lock; /* over all that follows */
  bool is_ready;
  tn_shape key_shape;
  size_t reserved_count;
  tn_tensor *reserved[2];
  tn_entries entries;
};

static void free_table(void *object) {
  tn_lookup *t = object;
  tn_entries_free(t->context, &t->entries);
  for (size_t i = 0; i < t->reserved_count; i++) tn_release(t->reserved[i]);
  tn_release(t->value_spec);
  pthread_rwlock_destroy(&t->lock);
  tn_free(t->context, t);
}

static const tn_resource_kind table_kind = TN_RESOURCE_KIND("table", free_table);

static tn_status check_spec(tn_scope *s, const tn_lookup_spec *spec) {
  if (spec->key_type != TN_STRING && !tn_dtype_in(spec->key_type, TN_INTEGERS))
    return tn_fail(s, TN_UNSUPPORTED, "a table's keys are strings or integers, not %s", tn_dtype_name(spec->key_type));
  if (spec->value_type != TN_STRING && !tn_dtype_in(spec->value_type, TN_PLAIN))
    return tn_fail(s, TN_UNSUPPORTED, "a table's values cannot be of type %s", tn_dtype_name(spec->value_type));
  if (!tn_shape_is_known(spec->value_shape) || spec->value_shape.rank > 1 ||
      tn_dims_product(spec->value_shape, 0, spec->value_shape.rank) > INT32_MAX)
    return tn_fail(s, TN_INVALID_ARGUMENT, "a table's values are scalars or vectors of a known length, not %s",
                   TN_SHAPE_TEXT(spec->value_shape));
  return TN_OK;
}

static tn_entry_part part_for(tn_dtype dtype, tn_shape shape) {
  return (tn_entry_part){dtype == TN_STRING, (size_t)tn_dims_product(shape, 0, shape.rank) * tn_dtype_sizes[dtype]};
}

tn_tensor *tn_lookup_new(tn_scope *s, const tn_lookup_spec *spec) {
  tn_lookup *t = check_spec(s, spec) ? NULL : tn_allocate(s, 1, sizeof *t);
  if (!t) return NULL;
  *t = (tn_lookup){
      .context = s->context,
      .spec = *spec,
      .value_spec = tn_spec_new(s, spec->value_type, spec->value_shape, "table", NULL),
      .is_ready = spec->style == TN_LOOKUP_MUTABLE,
      .entries.parts = {part_for(spec->key_type, TN_SCALAR), part_for(spec->value_type, spec->value_shape)}};
  pthread_rwlock_init(&t->lock, NULL);
  if (!t->value_spec) {
    free_table(t);
    return NULL;
  }
  t->spec.value_shape = t->value_spec->shape;
  /* The handle tells the shape of what one scalar key finds. */
  return tn_resource_make(s, &table_kind, t, spec->style == TN_LOOKUP_DENSE ? NULL : t->value_spec);
}

tn_lookup *tn_lookup_of(tn_scope *s, const tn_tensor *handle) { return tn_resource_get(s, handle, &table_kind); }

const tn_lookup_spec *tn_lookup_spec_of(const tn_lookup *t) { return &t->spec; }

tn_status tn_lookup_match(tn_scope *s, const tn_lookup *t, const tn_lookup_spec *spec) {
  const tn_lookup_spec *own = &t->spec;
  if (own->style == spec->style && own->key_type == spec->key_type && own->value_type == spec->value_type &&
      tn_shape_equal(own->value_shape, spec->value_shape))
    return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "its shared_name is that of another kind of table, from %s to %s%s",
                 tn_dtype_name(own->key_type), tn_dtype_name(own->value_type), TN_SHAPE_TEXT(own->value_shape));
}

static tn_status require_type(tn_scope *s, const char *what, const tn_tensor *tensor, tn_dtype dtype) {
  if (tensor->dtype == dtype) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "the table's %s are %s, not %s", what, tn_dtype_name(dtype),
                 tn_dtype_name(tensor->dtype));
}

static tn_status reserve_locked(tn_scope *s, tn_lookup *t, tn_list keys) {
  tn_tensor *empty = tn_tensor_keep(s, keys.items[0]);
  tn_tensor *deleted = empty && keys.count > 1 ? tn_tensor_keep(s, keys.items[1]) : NULL;
  if (!empty || (keys.count > 1 && !deleted)) {
    tn_release(empty);
    return tn_failure(s);
  }
  t->reserved[0] = empty;
  t->reserved[1] = deleted;
  t->reserved_count = deleted ? 2 : 1;
  t->key_shape = empty->shape;
  t->entries.parts[TN_KEY] = part_for(t->spec.key_type, t->key_shape);
  t->is_ready = true;
  return TN_OK;
}

tn_status tn_lookup_reserve(tn_scope *s, tn_lookup *t, tn_list keys) {
  const tn_tensor *empty = keys.items[0], *deleted = keys.count > 1 ? keys.items[1] : NULL;
  for (size_t i = 0; i < keys.count; i++) TN_TRY(require_type(s, "keys", keys.items[i], t->spec.key_type));
  if (empty->shape.rank > 1 || !empty->count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "empty_key must be a scalar, or a vector that is not empty");
  if (deleted && (!tn_shape_equal(empty->shape, deleted->shape) || tn_tensor_identical(empty, deleted)))
    return tn_fail(s, TN_INVALID_ARGUMENT, "empty_key and deleted_key must be of one shape, and differ");
  pthread_rwlock_wrlock(&t->lock);
  tn_status status = t->is_ready ? TN_OK : reserve_locked(s, t, keys);
  pthread_rwlock_unlock(&t->lock);
  return status;
}

tn_list tn_lookup_reserved(tn_lookup *t) {
  return (tn_list){tn_lookup_is_ready(t) ? t->reserved_count : 0, t->reserved};
}

static const char *item_of(const tn_lookup *t, const tn_tensor *tensor, int part, size_t number) {
  return (const char *)tensor->data + number * t->entries.parts[part].size;
}

static size_t key_count(const tn_lookup *t, const tn_tensor *keys) {
  return tn_tensor_bytes(keys) / t->entries.parts[TN_KEY].size;
}

static bool is_reserved(const tn_lookup *t, const void *key) {
  for (size_t i = 0; i < t->reserved_count; i++)
    if (tn_entry_parts_equal(t->entries.parts[TN_KEY], key, t->reserved[i]->data)) return true;
  return false;
}

static tn_status require_ready(tn_scope *s, const tn_lookup *t) {
  if (t->is_ready) return TN_OK;
  return tn_fail(s, TN_FAILED_PRECONDITION, "the table is not initialized; run its initializer first");
}

/* Stores the shape of the keys' values. */
static tn_status check_keys(tn_scope *s, const tn_lookup *t, const tn_tensor *keys, tn_dims *values) {
  TN_TRY(require_type(s, "keys", keys, t->spec.key_type));
  int outer = keys->shape.rank - t->key_shape.rank;
  if (outer < 0 || (t->key_shape.rank && keys->shape.dims[outer] != t->key_shape.dims[0]))
    return tn_fail(s, TN_INVALID_ARGUMENT, "the shape %s of the keys does not end in the shape %s of one key",
                   TN_SHAPE_TEXT(keys->shape), TN_SHAPE_TEXT(t->key_shape));
  for (size_t i = 0; t->reserved_count && i < key_count(t, keys); i++)
    if (is_reserved(t, item_of(t, keys, TN_KEY, i)))
      return tn_fail(s, TN_INVALID_ARGUMENT, "key %zu is the table's empty_key or deleted_key", i);
  values->rank = 0;
  tn_dims_append(values, keys->shape, 0, outer);
  tn_dims_append(values, t->spec.value_shape, 0, t->spec.value_shape.rank);
  return TN_OK;
}

static tn_status check_values(tn_scope *s, const tn_lookup *t, const tn_tensor *values, tn_shape shape) {
  TN_TRY(require_type(s, "values", values, t->spec.value_type));
  if (tn_shape_equal(values->shape, shape)) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "the values have the shape %s, but these keys need %s",
                 TN_SHAPE_TEXT(values->shape), TN_SHAPE_TEXT(shape));
}

static tn_status check_entries(tn_scope *s, const tn_lookup *t, const tn_tensor *keys, const tn_tensor *values) {
  tn_dims dims = {0};
  TN_TRY(check_keys(s, t, keys, &dims));
  return check_values(s, t, values, tn_dims_shape(&dims));
}

/* Strings are copied while the lock still keeps them. */
static tn_tensor *sealed(tn_scope *s, tn_tensor *tensor) {
  if (tn_tensor_seal(s, tensor) == TN_OK) return tensor;
  tn_release(tensor);
  return NULL;
}

static tn_tensor *find_locked(tn_scope *s, const tn_lookup *t, const tn_tensor *keys, const tn_tensor *fallback) {
  tn_dims dims = {0};
  bool has_one_fallback = tn_shape_equal(fallback->shape, t->spec.value_shape);
  if (require_ready(s, t) || check_keys(s, t, keys, &dims)) return NULL;
  if (check_values(s, t, fallback, has_one_fallback ? fallback->shape : tn_dims_shape(&dims))) {
    tn_fail_within(s, "default_value");
    return NULL;
  }
  tn_tensor *found = tn_tensor_new(s, t->spec.value_type, tn_dims_shape(&dims));
  if (!found) return NULL;
  size_t size = t->entries.parts[TN_VALUE].size;
  for (size_t i = 0, count = key_count(t, keys); i < count; i++) {
    const void *value = tn_entries_find(&t->entries, item_of(t, keys, TN_KEY, i));
    if (!value) value = item_of(t, fallback, TN_VALUE, has_one_fallback ? 0 : i);
    memcpy((char *)found->data + i * size, value, size);
  }
  return sealed(s, found);
}

tn_tensor *tn_lookup_find(tn_scope *s, tn_lookup *t, const tn_tensor *keys, const tn_tensor *fallback) {
  pthread_rwlock_rdlock(&t->lock);
  tn_tensor *found = find_locked(s, t, keys, fallback);
  pthread_rwlock_unlock(&t->lock);
  return found;
}

/* With no values, removes the keys. */
static tn_status change_locked(tn_scope *s, tn_lookup *t, const tn_tensor *keys, const tn_tensor *values) {
  if (t->spec.style == TN_LOOKUP_STATIC) return tn_fail(s, TN_UNSUPPORTED, "a static table cannot be changed");
  TN_TRY(require_ready(s, t));
  TN_TRY(values ? check_entries(s, t, keys, values) : check_keys(s, t, keys, &(tn_dims){0}));
  for (size_t i = 0; i < key_count(t, keys); i++) {
    if (values)
      TN_TRY(tn_entries_put(s, &t->entries, item_of(t, keys, TN_KEY, i), item_of(t, values, TN_VALUE, i)));
    else
      tn_entries_remove(s->context, &t->entries, item_of(t, keys, TN_KEY, i));
  }
  return TN_OK;
}

tn_status tn_lookup_insert(tn_scope *s, tn_lookup *t, const tn_tensor *keys, const tn_tensor *values) {
  pthread_rwlock_wrlock(&t->lock);
  tn_status status = change_locked(s, t, keys, values);
  pthread_rwlock_unlock(&t->lock);
  return status;
}

tn_status tn_lookup_remove(tn_scope *s, tn_lookup *t, const tn_tensor *keys) {
  return tn_lookup_insert(s, t, keys, NULL);
}

/* A dense table is stored as matrices with a row for each bucket, and reserved keys in those that are free. */
static tn_status check_buckets(tn_scope *s, const tn_lookup *t, const tn_tensor *keys, const tn_tensor *values) {
  TN_TRY(require_ready(s, t));
  TN_TRY(require_type(s, "keys", keys, t->spec.key_type));
  if (keys->shape.rank != 2 || (size_t)keys->shape.dims[1] != t->reserved[0]->count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the keys must be rows of %zu, not %s", t->reserved[0]->count,
                   TN_SHAPE_TEXT(keys->shape));
  return check_values(s, t, values, TN_SHAPE(keys->shape.dims[0], (int64_t)t->value_spec->count));
}

static tn_status collect(tn_scope *s, const tn_lookup *t, const tn_tensor *keys, const tn_tensor *values,
                         tn_entries *entries) {
  TN_TRY((t->spec.style == TN_LOOKUP_DENSE ? check_buckets : check_entries)(s, t, keys, values));
  bool is_static = t->spec.style == TN_LOOKUP_STATIC, is_repeat = is_static && t->is_ready;
  const tn_entries *known = is_repeat ? &t->entries : entries;
  for (size_t i = 0; i < key_count(t, keys); i++) {
    const void *key = item_of(t, keys, TN_KEY, i), *value = item_of(t, values, TN_VALUE, i);
    const void *old = is_static ? tn_entries_find(known, key) : NULL;
    if (old ? !tn_entry_parts_equal(entries->parts[TN_VALUE], old, value) : is_repeat)
      return tn_fail(s, TN_FAILED_PRECONDITION, "%s, at key %zu",
                     is_repeat ? "the table was already initialized with other entries" : "one key has two values", i);
    if (!old && !is_reserved(t, key)) TN_TRY(tn_entries_put(s, entries, key, value));
  }
  if (is_repeat && key_count(t, keys) < t->entries.count)
    return tn_fail(s, TN_FAILED_PRECONDITION, "the table was already initialized with more entries");
  return TN_OK;
}

tn_status tn_lookup_import(tn_scope *s, tn_lookup *t, const tn_tensor *keys, const tn_tensor *values) {
  pthread_rwlock_wrlock(&t->lock);
  tn_entries other = {.parts = {t->entries.parts[TN_KEY], t->entries.parts[TN_VALUE]}};
  tn_status status = collect(s, t, keys, values, &other);
  if (!status && !(t->spec.style == TN_LOOKUP_STATIC && t->is_ready)) {
    tn_entries old = t->entries;
    t->entries = other;
    other = old;
    t->is_ready = true;
  }
  pthread_rwlock_unlock(&t->lock);
  tn_entries_free(s->context, &other);
  return status;
}

static tn_tensor *export_part(tn_scope *s, const tn_lookup *t, int part) {
  tn_dtype dtype = part == TN_KEY ? t->spec.key_type : t->spec.value_type;
  size_t size = t->entries.parts[part].size;
  int64_t dims[] = {(int64_t)t->entries.count, (int64_t)(size / tn_dtype_sizes[dtype])};
  bool is_matrix = t->spec.style == TN_LOOKUP_DENSE || (part == TN_VALUE && t->spec.value_shape.rank);
  tn_tensor *all = tn_tensor_new(s, dtype, (tn_shape){1 + is_matrix, dims});
  if (!all) return NULL;
  for (size_t row = 0; row < t->entries.count; row++)
    memcpy((char *)all->data + row * size, tn_entry_at(&t->entries, row, part), size);
  return sealed(s, all);
}

tn_status tn_lookup_export(tn_scope *s, tn_lookup *t, tn_tensor *entries[2]) {
  pthread_rwlock_rdlock(&t->lock);
  entries[TN_KEY] = require_ready(s, t) ? NULL : export_part(s, t, TN_KEY);
  entries[TN_VALUE] = entries[TN_KEY] ? export_part(s, t, TN_VALUE) : NULL;
  pthread_rwlock_unlock(&t->lock);
  if (entries[TN_VALUE]) return TN_OK;
  tn_release(entries[TN_KEY]);
  entries[TN_KEY] = NULL;
  return tn_failure(s);
}

size_t tn_lookup_size(tn_lookup *t) {
  pthread_rwlock_rdlock(&t->lock);
  size_t count = t->entries.count;
  pthread_rwlock_unlock(&t->lock);
  return count;
}

bool tn_lookup_is_ready(tn_lookup *t) {
  pthread_rwlock_rdlock(&t->lock);
  bool is_ready = t->is_ready;
  pthread_rwlock_unlock(&t->lock);
  return is_ready;
}
