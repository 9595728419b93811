/* UTF-8. The stream library shares this file, so it needs nothing else of the core. */
#ifndef TENON_FORMATS_UTF8_H
#define TENON_FORMATS_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TN_UTF8_LONGEST = 4 };

/* Whether a number is a code point, and no half of a surrogate pair. */
static inline bool tn_is_character(uint32_t code) { return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff); }

static inline bool tn_utf8_is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

static inline size_t tn_utf8_length(uint32_t code) { return 1u + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000); }

/* Stores any code point, also a surrogate, and returns its length. */
static inline size_t tn_utf8_put(uint32_t code, char *bytes) {
  static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
  const size_t length = tn_utf8_length(code);
  for (size_t i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3f));
  bytes[0] = (char)(leads[length] | code);
  return length;
}

/* The same, but returns 0 for a number that is no character. */
static inline size_t tn_utf8_encode(uint32_t code, char *bytes) {
  return tn_is_character(code) ? tn_utf8_put(code, bytes) : 0;
}

/* Reads the first character of `room` > 0 bytes and returns its length; or 0 if it is not well-formed. */
static inline size_t tn_utf8_decode(const char *bytes, size_t room, uint32_t *code) {
  const uint8_t lead = (uint8_t)bytes[0];
  *code = lead;
  if (lead < 0x80) return 1;
  const size_t length = 2u + (lead >= 0xe0) + (lead >= 0xf0);
  if (lead < 0xc0 || lead >= 0xf8 || length > room) return 0;
  *code &= 0x7fu >> length;
  for (size_t i = 1; i < length; i++) {
    if (!tn_utf8_is_continuation(bytes[i])) return 0;
    *code = *code << 6 | (bytes[i] & 0x3f);
  }
  return tn_is_character(*code) && tn_utf8_length(*code) == length ? length : 0;
}

#endif
