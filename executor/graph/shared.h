/* What is made of constants alone is made once, for all the plans, bodies and threads of a context. It is kept in an
 * entry, under a key that says how it was made. The graphs and plans that use an entry hold it, and the context only
 * finds it: so it goes with the last of them. */
#ifndef TENON_EXECUTOR_GRAPH_SHARED_H
#define TENON_EXECUTOR_GRAPH_SHARED_H

#include "executor/tensor/tensor.h"

/* Up to so many bytes, a constant is cheap to make again, and is known by its elements. A larger one is known by its
 * id, which no other value ever has, and which is new once a variable has been assigned. */
enum { TN_SMALL_CONSTANT = 256 };

static inline bool tn_is_small_constant(const tn_tensor *value) {
  return tn_dtype_in(value->dtype, TN_PLAIN) && value->count <= TN_SMALL_CONSTANT / tn_dtype_sizes[value->dtype];
}

/* Start with {s}. It lies in temporary memory. A failure shows in tn_shared_find. */
typedef struct tn_key {
  tn_scope *s;
  char *bytes;
  size_t length, capacity;
  bool has_failed;
} tn_key;

void tn_key_add(tn_key *key, const void *bytes, size_t length);
void tn_key_add_number(tn_key *key, uint64_t number);
void tn_key_add_attrs(tn_key *key, tn_attrs attrs);

/* A constant; or of a spec, its type and shape. */
void tn_key_add_tensor(tn_key *key, const tn_tensor *tensor);

typedef struct tn_shared {
  tn_object object;
  uint64_t id;          /* of the value, also when that has been dropped and made again */
  pthread_mutex_t lock; /* over the next two */
  tn_tensor *value;     /* or NULL */
  bool was_dropped;

  struct tn_shared *next; /* in the context's table */
  uint64_t hash;
  size_t key_length;
  char key[];
} tn_shared;

/* The entry of that key, new if there was none, which `holder` then holds; or NULL. */
tn_shared *tn_shared_find(const tn_key *key, tn_arena *holder);

/* Its value, which the caller owns; or NULL, with no error, if it has none. */
tn_tensor *tn_shared_load(tn_shared *shared);

/* Gives a value that has just been made the entry's id, so that what was made of an earlier one is found. */
void tn_shared_identify(const tn_shared *shared, tn_tensor *value);

/* Has the entry keep `*value`, which the caller owns. If another thread was first, puts that one's in its place. */
void tn_shared_store(tn_shared *shared, tn_tensor **value);

/* Lets go of the value, and says whether it did. One that has been needed again since it was dropped stays. */
bool tn_shared_drop(tn_shared *shared);

/* Returns a new tensor, which the caller owns; or NULL. It must not run a program's code. */
typedef tn_tensor *(*tn_shared_maker)(tn_scope *s, const void *user);

/* The value under a key, which lasts as long as `holder`; or NULL. Other threads wait while one makes it. */
tn_tensor *tn_shared_make(const tn_key *key, tn_arena *holder, tn_shared_maker make, const void *user);

/* Replaces a mapped constant, which the caller owns, by its one copy in memory (executor/tensor/mapping.h). */
tn_status tn_shared_unmap(tn_scope *s, tn_arena *holder, tn_tensor **constant);

#endif
