#include "executor/graph/shared.h"
#include "executor/tensor/attr.h"
#include "executor/tensor/mapping.h"
#include <string.h>

enum { LEAST_KEY_ROOM = 256, LEAST_BUCKETS = 64 };

void tn_key_add(tn_key *key, const void *bytes, size_t length) {
  if (key->has_failed || !length) return;
  if (length > key->capacity - key->length) {
    key->capacity = 2 * key->length + length + LEAST_KEY_ROOM;
    char *grown = tn_arena_allocate(key->s, &key->s->work->temporary, key->capacity, 1);
    key->has_failed = !grown;
    if (!grown) return;
    if (key->length) memcpy(grown, key->bytes, key->length);
    key->bytes = grown;
  }
  /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only what is empty may be NULL */
  memcpy(key->bytes + key->length, bytes, length);
  key->length += length;
}

void tn_key_add_number(tn_key *key, uint64_t number) { tn_key_add(key, &number, sizeof number); }

static void add_shape(tn_key *key, tn_shape shape) {
  tn_key_add_number(key, (uint64_t)shape.rank);
  tn_key_add(key, shape.dims, (size_t)TN_MAX(shape.rank, 0) * sizeof *shape.dims);
}

static uint64_t id_of(tn_context *context, tn_tensor *tensor) {
  uint64_t id = atomic_load(&tensor->id);
  if (id) return id;
  uint64_t fresh = tn_context_new_ids(context, 1);
  return atomic_compare_exchange_strong(&tensor->id, &id, fresh) ? fresh : id;
}

void tn_key_add_tensor(tn_key *key, const tn_tensor *tensor) {
  /* Ids are those of one context. */
  if (tensor->data && !tn_is_small_constant(tensor)) {
    tn_key_add_number(key, (uintptr_t)tensor->object.context);
    tn_key_add_number(key, id_of(tensor->object.context, (tn_tensor *)tensor));
    return;
  }
  tn_key_add_number(key, (uint64_t)tensor->dtype << 1 | !tensor->data);
  add_shape(key, tensor->shape);
  if (tensor->data) tn_key_add(key, tensor->data, tn_tensor_bytes(tensor));
}

static void add_attr_value(tn_key *key, tn_attr_kind kind, const void *value) {
  const tn_string *string = kind == TN_ATTR_STRING ? value : NULL;
  if (string) {
    tn_key_add_number(key, string->length);
    tn_key_add(key, string->bytes, string->length);
  } else if (kind == TN_ATTR_SHAPE) {
    add_shape(key, *(const tn_shape *)value);
  } else if (kind == TN_ATTR_TENSOR) {
    tn_key_add_tensor(key, *(tn_tensor *const *)value);
  } else { /* an object outlasts the entry, whose holders borrow from the graph with this attr */
    tn_key_add(key, value, tn_attr_value_size(kind));
  }
}

void tn_key_add_attrs(tn_key *key, tn_attrs attrs) {
  tn_key_add_number(key, attrs.count);
  for (size_t i = 0; i < attrs.count; i++) {
    const tn_attr *attr = &attrs.items[i];
    tn_key_add(key, attr->name, strlen(attr->name) + 1);
    tn_key_add_number(key, (uint64_t)attr->count << 8 | (uint64_t)attr->kind << 1 | attr->is_list);
    for (size_t j = 0; j < attr->count; j++)
      add_attr_value(key, attr->kind, (const char *)tn_attr_values(attr) + j * tn_attr_value_size(attr->kind));
  }
}

static tn_shared **bucket_of(const struct tn_shared_table *table, uint64_t hash) {
  return &table->buckets[hash & (table->capacity - 1)];
}

static void finish_shared(tn_object *object) {
  tn_shared *shared = (tn_shared *)object;
  struct tn_shared_table *table = &object->context->shared;
  pthread_mutex_lock(&table->lock);
  tn_shared **link = bucket_of(table, shared->hash);
  while (*link != shared) link = &(*link)->next;
  *link = shared->next;
  if (!--table->count) {
    tn_free(object->context, table->buckets);
    table->buckets = NULL;
    table->capacity = 0;
  }
  pthread_mutex_unlock(&table->lock);
  tn_release(shared->value);
  pthread_mutex_destroy(&shared->lock);
}

static const tn_class shared_class = {.name = "shared constant", .finish = finish_shared};

/* An entry with no holder left is on its way out of the table. */
static bool try_to_retain(tn_shared *shared) {
  unsigned count = atomic_load(&shared->object.references);
  while (count && !atomic_compare_exchange_weak(&shared->object.references, &count, count + 1)) continue;
  return count != 0;
}

static void link_entry(struct tn_shared_table *table, tn_shared *shared) {
  shared->next = *bucket_of(table, shared->hash);
  *bucket_of(table, shared->hash) = shared;
}

static tn_status grow(tn_scope *s, struct tn_shared_table *table) {
  size_t old_capacity = table->capacity, capacity = TN_MAX(2 * old_capacity, (size_t)LEAST_BUCKETS);
  tn_shared **old = table->buckets, **buckets = tn_allocate_zeroed(s, capacity, sizeof *buckets);
  if (!buckets) return tn_failure(s);
  table->buckets = buckets;
  table->capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++)
    while (old[i]) {
      tn_shared *moved = old[i];
      old[i] = moved->next;
      link_entry(table, moved);
    }
  tn_free(s->context, old);
  return TN_OK;
}

static tn_shared *find_or_add(struct tn_shared_table *table, const tn_key *key, uint64_t hash) {
  tn_scope *s = key->s;
  for (tn_shared *at = table->count ? *bucket_of(table, hash) : NULL; at; at = at->next)
    if (at->hash == hash && at->key_length == key->length && !memcmp(at->key, key->bytes, key->length) &&
        try_to_retain(at))
      return at;
  tn_shared *added = tn_object_new(s, &shared_class, sizeof *added + key->length);
  if (!added || (table->count == table->capacity && grow(s, table))) {
    tn_free(s->context, added);
    return NULL;
  }
  pthread_mutex_init(&added->lock, NULL);
  added->id = tn_context_new_ids(s->context, 1);
  added->hash = hash;
  added->key_length = key->length;
  memcpy(added->key, key->bytes, key->length);
  link_entry(table, added);
  table->count++;
  return added;
}

tn_shared *tn_shared_find(const tn_key *key, tn_arena *holder) {
  if (key->has_failed) return NULL;
  struct tn_shared_table *table = &key->s->context->shared;
  uint64_t hash = tn_hash_bytes(key->bytes, key->length);
  pthread_mutex_lock(&table->lock);
  tn_shared *shared = find_or_add(table, key, hash);
  pthread_mutex_unlock(&table->lock);
  return tn_arena_adopt(key->s, holder, shared);
}

tn_tensor *tn_shared_load(tn_shared *shared) {
  pthread_mutex_lock(&shared->lock);
  tn_tensor *value = tn_retain(shared->value);
  pthread_mutex_unlock(&shared->lock);
  return value;
}

void tn_shared_identify(const tn_shared *shared, tn_tensor *value) {
  /* A kernel may give a tensor that is older, and has an id of its own. */
  if (value->object.context == shared->object.context)
    atomic_compare_exchange_strong(&value->id, &(uint64_t){0}, shared->id);
}

void tn_shared_store(tn_shared *shared, tn_tensor **value) {
  tn_tensor *offered = *value;
  pthread_mutex_lock(&shared->lock);
  if (!shared->value) shared->value = tn_retain(offered);
  *value = tn_retain(shared->value);
  pthread_mutex_unlock(&shared->lock);
  tn_release(offered);
}

bool tn_shared_drop(tn_shared *shared) {
  pthread_mutex_lock(&shared->lock);
  tn_tensor *dropped = shared->was_dropped ? NULL : shared->value;
  if (dropped) shared->value = NULL;
  shared->was_dropped = true;
  pthread_mutex_unlock(&shared->lock);
  tn_release(dropped);
  return dropped != NULL;
}

tn_tensor *tn_shared_make(const tn_key *key, tn_arena *holder, tn_shared_maker make, const void *user) {
  tn_shared *shared = tn_shared_find(key, holder);
  if (!shared) return NULL;
  pthread_mutex_lock(&shared->lock);
  if (!shared->value) shared->value = make(key->s, user);
  tn_tensor *value = shared->value;
  pthread_mutex_unlock(&shared->lock);
  return value;
}

static tn_tensor *copy_mapped(tn_scope *s, const void *mapped) { return tn_mapped_copy(s, mapped); }

tn_status tn_shared_unmap(tn_scope *s, tn_arena *holder, tn_tensor **constant) {
  if (!tn_mapping_of(*constant)) return TN_OK;
  char *mark = s->work->temporary.next;
  tn_key key = {.s = s};
  tn_key_add_tensor(&key, *constant);
  const tn_tensor *copy = tn_shared_make(&key, holder, copy_mapped, *constant);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  if (!copy) return tn_failure(s);
  tn_release(*constant);
  *constant = tn_retain(copy);
  return TN_OK;
}
