/* What the suites of the text readers share. */
#ifndef TENON_TESTS_FORMATS_TENSORS_TEXTS_H
#define TENON_TESTS_FORMATS_TENSORS_TEXTS_H

#include "tests/support/support.h"
#include <string.h>

static inline tn_tensor *any_shape_of(tn_dtype dtype) { return tn_tensor_spec(s, dtype, TN_ANY_SHAPE, NULL); }

static inline tn_tensor *literal(tn_dtype dtype, const char *text) {
  return tn_literal_parse(s, text, strlen(text), dtype ? any_shape_of(dtype) : NULL);
}

static inline void assert_bytes(const tn_tensor *strings, size_t index, const char *bytes, size_t length) {
  assert_made(strings);
  tn_string got = ((const tn_string *)tn_tensor_data(strings))[index];
  cr_assert(got.length == length && memcmp(got.bytes, bytes, length) == 0, "got '%s', not '%s'", got.bytes, bytes);
}

#define assert_string(strings, index, text) assert_bytes(strings, index, text, sizeof(text) - 1)

/* Changes, drops or repeats a few bytes. `bytes` has room for twice `length`, which is at least 8. */
static inline size_t damage(char *bytes, size_t length, const char *alphabet) {
  for (uint64_t edits = 1 + random_below(3); edits > 0; edits--) {
    size_t at = random_below(length - 1);
    switch (random_below(4)) {
    case 0: bytes[at] = (char)random_below(256); break;
    case 1: bytes[at] = alphabet[random_below(strlen(alphabet))]; break;
    case 2: memmove(bytes + at, bytes + at + 1, --length - at); break;
    default: memmove(bytes + at + 1, bytes + at, length++ - at);
    }
  }
  return random_below(4) ? length : random_below(length);
}

#endif
