/* Conventions, statuses and counted objects.
 *
 * Errors. A call that makes something returns it or NULL; any other returns a tn_status. Either way the scope then
 * holds a code and a message. A call given a NULL object fails and keeps the error that is already there, so a whole
 * expression needs one check. The library never aborts, exits or prints.
 *
 * Ownership. A scope holds one reference to everything made through it. Getters borrow. Strings, shapes, lists and
 * attrs passed to a call are copied if they are needed after it. User data that is kept comes with a destructor,
 * which may be NULL, and which runs once, also when the call that was given it fails.
 *
 * Structs. One that a caller fills begins with `size`, is started from its *_INIT macro, and only grows at the end. */
#ifndef TENON_BASE_H
#define TENON_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_VERSION "0.2.0"

#ifdef __cplusplus
#define TN_API extern "C" __attribute__((visibility("default")))
#define TN_STRUCT_INIT(type) (tn_sized<type>())
template <class T> inline T tn_sized() {
  T value = T();
  value.size = sizeof value;
  return value;
}
/* Holds the items of TN_SHAPE and its like until the end of the full expression. */
template <class Pair, class Item, size_t N> struct tn_items {
  Item items[N];
  operator Pair() const { return Pair{N, items}; }
};
template <class Pair, class Item, class... Given>
inline tn_items<Pair, Item, sizeof...(Given)> tn_pair(Given... given) {
  return {{static_cast<Item>(given)...}};
}
#define TN_PAIR(pair, item, ...) (tn_pair<pair, item>(__VA_ARGS__))
#define TN_EMPTY_PAIR(pair, count) (pair{count, nullptr})
#else
#define TN_API __attribute__((visibility("default")))
#define TN_STRUCT_INIT(type)                                                                                           \
  { .size = sizeof(type) }
#define TN_PAIR(pair, item, ...) ((pair){sizeof((item[]){__VA_ARGS__}) / sizeof(item), (item[]){__VA_ARGS__}})
#define TN_EMPTY_PAIR(pair, count) ((pair){count, NULL})
#endif

#define TN_PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))

typedef struct tn_context tn_context;
typedef struct tn_scope tn_scope;
typedef struct tn_tensor tn_tensor;
typedef struct tn_graph tn_graph;

typedef struct tn_names {
  size_t count;
  const char *const *items;
} tn_names;

/* As in TN_NAMES("logits", "split:1"). They last until the end of the block in C, and of the full expression in C++. */
#define TN_NAMES(...) TN_PAIR(tn_names, const char *, __VA_ARGS__)

/* Releases user data. */
typedef void (*tn_destructor)(void *user);

#define TN_STATUSES(X)                                                                                                 \
  X(TN_OK, "ok")                                                                                                       \
  X(TN_INVALID_ARGUMENT, "invalid argument")                                                                           \
  X(TN_NOT_FOUND, "not found")                                                                                         \
  X(TN_ALREADY_EXISTS, "already exists")                                                                               \
  X(TN_UNSUPPORTED, "unsupported")                                                                                     \
  X(TN_OUT_OF_RANGE, "out of range")                                                                                   \
  X(TN_FAILED_PRECONDITION, "failed precondition")                                                                     \
  X(TN_OUT_OF_MEMORY, "out of memory")                                                                                 \
  X(TN_LIMIT_EXCEEDED, "limit exceeded")                                                                               \
  X(TN_DATA_LOSS, "damaged data")                                                                                      \
  X(TN_IO_ERROR, "input or output error")                                                                              \
  X(TN_HOST_FAILED, "host function failed")                                                                            \
  X(TN_CHECK_FAILED, "check failed")                                                                                   \
  X(TN_CANCELLED, "cancelled")                                                                                         \
  X(TN_DEADLINE_EXCEEDED, "deadline exceeded")

#define TN_STATUS_ENUMERATOR(code, text) code,
typedef enum tn_status { TN_STATUSES(TN_STATUS_ENUMERATOR) } tn_status;
#undef TN_STATUS_ENUMERATOR

/* A few words for a status, such as "not found". */
TN_API const char *tn_status_name(tn_status status);

/* The version of the library that is running, which may be later than TN_VERSION. */
TN_API const char *tn_version(void);

/* Takes a reference to anything that a scope made (a tensor, graph, host, model...), so that it outlives the scope or
 * crosses to another thread. Returns `object`. Safe from any thread. NULL is ignored, and so are the handles that are
 * not counted: a context, scope, node, call, event, sender or receiver. */
TN_API void *tn_retain(const void *object);

/* Gives up a reference taken with tn_retain. NULL is ignored. Safe from any thread. */
TN_API void tn_release(const void *object);

#endif
