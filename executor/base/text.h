/* Building messages and other text. Numbers never depend on the locale. */
#ifndef TENON_EXECUTOR_BASE_TEXT_H
#define TENON_EXECUTOR_BASE_TEXT_H

#include <stdarg.h>
#include <tenon/kit.h>

/* Growing bytes. Start with {.context = context}. A failed append sets `failed` and ignores the later ones, so one
 * check at the end is enough. */
typedef struct tn_text {
  const tn_context *context;
  char *bytes;
  size_t length, capacity;
  bool failed;
} tn_text;

void tn_text_append(tn_text *text, const void *bytes, size_t length);
void tn_text_printf(tn_text *text, const char *format, ...) TN_PRINTF(2);
void tn_text_vprintf(tn_text *text, const char *format, va_list arguments);

/* The bytes so far, NUL-terminated; never NULL. */
const char *tn_text_string(const tn_text *text);

/* TN_OK, or sets the scope's error if an append failed. */
tn_status tn_text_status(tn_scope *s, const tn_text *text);
void tn_text_free(tn_text *text);

/* vsnprintf and strtod as in the C locale. */
int tn_vformat(const tn_context *context, char *buffer, size_t size, const char *format, va_list arguments);
double tn_parse_double(const tn_context *context, const char *text, char **end);

/* Collects the names nearest to a wrong one. Start with {.wrong = name}; the names offered are borrowed. */
typedef struct tn_near {
  const char *wrong;
  size_t count;
  const char *names[4];
  size_t distances[4];
  char text[320];
} tn_near;

void tn_near_offer(tn_near *near, const char *name);

/* "; did you mean 'a' or 'b'?", or "" if no name was near. */
const char *tn_near_text(tn_near *near);

#endif
