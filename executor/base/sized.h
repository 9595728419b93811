/* Reading the structs that callers fill, which begin with their size and grow at the end. The stream library shares
 * this file, so it builds on the public headers alone. */
#ifndef TENON_EXECUTOR_BASE_SIZED_H
#define TENON_EXECUTOR_BASE_SIZED_H

#include <string.h>
#include <tenon/scope.h>

/* The last field that each struct had when it was first released. These never change: the programs of that release
 * give no more. A new struct adds a line. */
#define TN_RELEASED_tn_backend destroy
#define TN_RELEASED_tn_callback destroy
#define TN_RELEASED_tn_context_options max_call_depth
#define TN_RELEASED_tn_convert_options user
#define TN_RELEASED_tn_function_options relax_after
#define TN_RELEASED_tn_host_def closures
#define TN_RELEASED_tn_model_query allow_unbound
#define TN_RELEASED_tn_numerics_policy destroy
#define TN_RELEASED_tn_object_def hash
#define TN_RELEASED_tn_op_def destroy
#define TN_RELEASED_tn_op_report call
#define TN_RELEASED_tn_plugin start
#define TN_RELEASED_tn_receiver_options destroy
#define TN_RELEASED_tn_recorder_options destroy
#define TN_RELEASED_tn_replay_options tolerance
#define TN_RELEASED_tn_resource_kind destroy
#define TN_RELEASED_tn_sender_options destroy
#define TN_RELEASED_tn_trace_type_def supertype
#define TN_RELEASED_tn_watch skip

/* Where that field ends, on this machine: the least size that a caller may give. */
#define TN_RELEASED_SIZE(type)                                                                                         \
  (offsetof(type, TN_RELEASED_##type) + sizeof(__typeof__(((type *)NULL)->TN_RELEASED_##type)))

/* Copies a caller's struct, which is not NULL, and zeroes the fields that its version lacks. The copy keeps the
 * caller's `size`, so it fits when that caller gets it back and copies it. Gives TN_INVALID_ARGUMENT, with all zeroed,
 * for a size that no release has; and TN_UNSUPPORTED if a field is set that this version does not know. */
static inline tn_status tn_struct_copy(void *copy, size_t size, size_t released_size, const void *given) {
  enum { MOST_BYTES = 4096 };
  const size_t given_size = *(const size_t *)given;
  memset(copy, 0, size);
  if (given_size < released_size || given_size > MOST_BYTES) return TN_INVALID_ARGUMENT;
  const size_t shared_size = given_size < size ? given_size : size;
  memcpy(copy, given, shared_size);
  *(size_t *)copy = shared_size;
  for (size_t i = size; i < given_size; i++)
    if (((const char *)given)[i]) return TN_UNSUPPORTED;
  return TN_OK;
}

/* The same, with the error in the scope. */
static inline tn_status tn_struct_read(tn_scope *s, void *copy, size_t size, size_t released_size, const void *given,
                                       const char *type) {
  tn_status status = tn_struct_copy(copy, size, released_size, given);
  if (status == TN_OK) return TN_OK;
  if (status == TN_UNSUPPORTED)
    return tn_fail(s, status, "the %s sets a field that Tenon " TN_VERSION " does not have", type);
  return tn_fail(s, status, "the %s has the size %zu: start it from its _INIT macro", type, *(const size_t *)given);
}

#define TN_STRUCT_READ(s, type, copy, given) tn_struct_read(s, copy, sizeof(type), TN_RELEASED_SIZE(type), given, #type)

#endif
