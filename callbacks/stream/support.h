/* What both sides of a stream share. This library has only the core's public calls to build on. */
#ifndef TENON_CALLBACKS_STREAM_SUPPORT_H
#define TENON_CALLBACKS_STREAM_SUPPORT_H

#include <tenon/kit.h>
#include <tenon/scope.h>
#include <tenon/stream.h>

#define TN_SERVICE_PATH "/tensorflow.EventListener/"

/* Before each message: 0 for no compression, and the length in big-endian order. */
enum { TN_GRPC_PREFIX_BYTES = 5 };

/* The status of a call that has returned NULL; never TN_OK. */
static inline tn_status tn_stream_failure(const tn_scope *s) {
  tn_status code = tn_error_code(s);
  return code == TN_OK ? TN_INVALID_ARGUMENT : code;
}

/* For a NULL argument: keeps the error that is there already. */
tn_status tn_stream_fail_null(tn_scope *s, const char *what);
tn_status tn_stream_fail_memory(tn_scope *s);

/* Gives `to` the error of `from`, unless `status` is TN_OK. */
tn_status tn_stream_pass_error(tn_scope *to, const tn_scope *from, tn_status status);

/* Through the context's allocator. The first is the hook itself, the second gives a zeroed block or fails. */
void *tn_stream_reallocate(const tn_context *context, void *block, size_t size);
void *tn_stream_allocate(tn_scope *s, size_t size);
void tn_stream_free(const tn_scope *s, const void *block);

/* Bytes that grow, and are followed by a NUL once there are any. Start with {.s = s}. After a failure, which sets the
 * scope's error, appending does nothing. */
typedef struct tn_stream_buffer {
  tn_scope *s;
  char *bytes;
  size_t length, capacity;
  tn_status status;
} tn_stream_buffer;

void tn_stream_append(tn_stream_buffer *buffer, const void *bytes, size_t length);
void tn_stream_append_text(tn_stream_buffer *buffer, const char *text);
void tn_stream_append_integer(tn_stream_buffer *buffer, const char *before, int64_t integer);
void tn_stream_buffer_free(tn_stream_buffer *buffer);

/* Takes a whole number in decimal, with an optional '-', from the start of some text. */
bool tn_stream_take_integer(const char **at, const char *end, int64_t *integer);

/* Seconds on a clock that never goes back. */
double tn_stream_clock(void);

#endif
