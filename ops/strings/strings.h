/* The ops on strings that need no library; the others are in the text pack. */
#ifndef TENON_OPS_STRINGS_STRINGS_H
#define TENON_OPS_STRINGS_STRINGS_H

#include "executor/tensor/elements.h"
#include "ops/builtin.h"
#include <string.h>

tn_status tn_register_string_cut_ops(tn_scope *s);
tn_status tn_register_string_decode_ops(tn_scope *s);
tn_status tn_register_string_format_ops(tn_scope *s);
tn_status tn_register_string_join_ops(tn_scope *s);

/* For "%.*s" in a message: the start of a string. */
#define TN_EXCERPT(string) (int)TN_MIN((string).length, (size_t)80), (string).length ? (string).bytes : ""

static inline bool tn_is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static inline tn_string tn_string_strip(tn_string text) {
  while (text.length && tn_is_blank(text.bytes[text.length - 1])) text.length--;
  for (; text.length && tn_is_blank(*text.bytes); text.length--) text.bytes++;
  return text;
}

/* For a kernel: reads a number, which blanks may surround, into element `at` of a 32-bit or 64-bit real type. */
tn_status tn_read_number(tn_call *call, tn_string text, tn_dtype dtype, void *elements, size_t at);

#endif
