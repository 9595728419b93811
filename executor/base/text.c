#include "executor/base/scope.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int tn_vformat(const tn_context *context, char *buffer, size_t size, const char *format, va_list arguments) {
  locale_t before = uselocale(context->c_locale);
  int length = vsnprintf(buffer, size, format, arguments);
  uselocale(before);
  if (length < 0 && size) buffer[0] = 0;
  return TN_MAX(length, 0);
}

double tn_parse_double(const tn_context *context, const char *text, char **end) {
  return strtod_l(text, end, context->c_locale);
}

static bool make_room(tn_text *text, size_t more) {
  size_t needed;
  if (text->failed || !tn_size_add(text->length + 1, more, &needed) || needed > SIZE_MAX / 2) {
    text->failed = true;
    return false;
  }
  if (needed <= text->capacity) return true;
  size_t capacity = TN_MAX(needed, TN_MAX(2 * text->capacity, (size_t)128));
  char *bytes = tn_reallocate(text->context, text->bytes, capacity);
  if (!bytes) {
    text->failed = true;
    return false;
  }
  text->bytes = bytes;
  text->capacity = capacity;
  return true;
}

void tn_text_append(tn_text *text, const void *bytes, size_t length) {
  if (!make_room(text, length)) return;
  if (length) memcpy(text->bytes + text->length, bytes, length);
  text->bytes[text->length += length] = 0;
}

void tn_text_vprintf(tn_text *text, const char *format, va_list arguments) {
  char first_try[128];
  va_list again;
  va_copy(again, arguments);
  size_t length = (size_t)tn_vformat(text->context, first_try, sizeof first_try, format, arguments);
  if (length < sizeof first_try)
    tn_text_append(text, first_try, length);
  else if (make_room(text, length))
    text->length += (size_t)tn_vformat(text->context, text->bytes + text->length, length + 1, format, again);
  va_end(again);
}

void tn_text_printf(tn_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_text_vprintf(text, format, arguments);
  va_end(arguments);
}

const char *tn_text_string(const tn_text *text) { return text->length ? text->bytes : ""; }

tn_status tn_text_status(tn_scope *s, const tn_text *text) {
  return text->failed ? tn_fail(s, TN_OUT_OF_MEMORY, "out of memory after %zu bytes of text", text->length) : TN_OK;
}

void tn_text_free(tn_text *text) {
  if (text->bytes) tn_free(text->context, text->bytes);
  *text = (tn_text){.context = text->context};
}

enum { LONGEST_COMPARED = 96 };

static char lower(char c) { return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c; }

/* Edits that turn one into the other, ignoring case. Of long names only the ends count: that is where paths differ. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
  if (a_length > LONGEST_COMPARED) {
    a += a_length - LONGEST_COMPARED;
    a_length = LONGEST_COMPARED;
  }
  if (b_length > LONGEST_COMPARED) {
    b += b_length - LONGEST_COMPARED;
    b_length = LONGEST_COMPARED;
  }
  uint8_t row[LONGEST_COMPARED + 1];
  for (size_t j = 0; j <= b_length; j++) row[j] = (uint8_t)j;
  for (size_t i = 0; i < a_length; i++) {
    int diagonal = row[0]++;
    for (size_t j = 0; j < b_length; j++) {
      int best = TN_MIN(diagonal + (lower(a[i]) != lower(b[j])), TN_MIN(row[j], row[j + 1]) + 1);
      diagonal = row[j + 1];
      row[j + 1] = (uint8_t)best;
    }
  }
  return row[b_length];
}

void tn_near_offer(tn_near *near, const char *name) {
  size_t wrong_length = strlen(near->wrong), length = strlen(name);
  size_t limit = TN_MIN((wrong_length + 4) / 3, (size_t)6), distance = limit + 1;
  if (length <= wrong_length + limit && wrong_length <= length + limit)
    distance = edit_distance(near->wrong, wrong_length, name, length);
  if (distance > limit && !(wrong_length >= 3 && strcasestr(name, near->wrong))) return;
  distance = TN_MIN(distance, limit + 1);

  for (size_t i = 0; i < near->count; i++)
    if (!strcmp(near->names[i], name)) return;
  size_t at = near->count;
  if (at < TN_COUNT_OF(near->names))
    near->count++;
  else if (near->distances[--at] <= distance)
    return;
  for (; at && near->distances[at - 1] > distance; at--) {
    near->names[at] = near->names[at - 1];
    near->distances[at] = near->distances[at - 1];
  }
  near->names[at] = name;
  near->distances[at] = distance;
}

const char *tn_near_text(tn_near *near) {
  size_t used = 0;
  for (size_t i = 0; i < near->count; i++) {
    const char *joint = i + 1 < near->count ? ", " : " or ";
    const char *lead = i ? joint : "; did you mean ";
    if (used + strlen(lead) + strlen(near->names[i]) + sizeof "''?" > sizeof near->text) break;
    used += (size_t)snprintf(near->text + used, sizeof near->text - used, "%s'%s'", lead, near->names[i]);
  }
  if (used) near->text[used++] = '?';
  near->text[used] = 0;
  return near->text;
}
