#include "callbacks/stream/support.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

tn_status tn_stream_fail_null(tn_scope *s, const char *what) {
  return tn_error_code(s) != TN_OK ? tn_error_code(s) : tn_fail(s, TN_INVALID_ARGUMENT, "%s is NULL", what);
}

tn_status tn_stream_fail_memory(tn_scope *s) { return tn_fail(s, TN_OUT_OF_MEMORY, "out of memory for a stream"); }

tn_status tn_stream_pass_error(tn_scope *to, const tn_scope *from, tn_status status) {
  return status == TN_OK ? TN_OK : tn_fail(to, status, "%s", tn_error_message(from));
}

void *tn_stream_reallocate(const tn_context *context, void *block, size_t size) {
  const tn_context_options *options = tn_context_get_options(context);
  return block || size ? options->reallocate(block, size, options->user) : NULL;
}

void *tn_stream_allocate(tn_scope *s, size_t size) {
  void *block = tn_stream_reallocate(tn_scope_context(s), NULL, TN_MAX(size, 1));
  if (block) return memset(block, 0, size);
  tn_stream_fail_memory(s);
  return NULL;
}

void tn_stream_free(const tn_scope *s, const void *block) {
  if (block) tn_stream_reallocate(tn_scope_context(s), (void *)block, 0);
}

void tn_stream_append(tn_stream_buffer *buffer, const void *bytes, size_t length) {
  if (buffer->status != TN_OK) return;
  if (length >= buffer->capacity - buffer->length) {
    size_t capacity = buffer->length + length + buffer->length / 2 + 128;
    char *grown = capacity > length ? tn_stream_reallocate(tn_scope_context(buffer->s), buffer->bytes, capacity) : NULL;
    if (!grown) {
      buffer->status = tn_stream_fail_memory(buffer->s);
      return;
    }
    buffer->bytes = grown;
    buffer->capacity = capacity;
  }
  if (length) memcpy(buffer->bytes + buffer->length, bytes, length);
  buffer->bytes[buffer->length += length] = '\0';
}

void tn_stream_append_text(tn_stream_buffer *buffer, const char *text) { tn_stream_append(buffer, text, strlen(text)); }

void tn_stream_append_integer(tn_stream_buffer *buffer, const char *before, int64_t integer) {
  char digits[24];
  snprintf(digits, sizeof digits, "%" PRId64, integer);
  tn_stream_append_text(buffer, before);
  tn_stream_append_text(buffer, digits);
}

void tn_stream_buffer_free(tn_stream_buffer *buffer) {
  tn_stream_free(buffer->s, buffer->bytes);
  *buffer = (tn_stream_buffer){.s = buffer->s};
}

bool tn_stream_take_integer(const char **at, const char *end, int64_t *integer) {
  bool is_negative = *at < end && **at == '-';
  const char *first = *at += is_negative;
  for (*integer = 0; *at < end && **at >= '0' && **at <= '9'; ++*at)
    if (__builtin_mul_overflow(*integer, 10, integer) || __builtin_add_overflow(*integer, **at - '0', integer))
      return false;
  if (is_negative) *integer = -*integer;
  return *at > first;
}

double tn_stream_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
