#include "formats/escape.h"
#include "formats/utf8.h"
#include <string.h>

/* What a terminal obeys, what ends a line, and what turns the direction of the text after it. */
static bool is_control(uint32_t code) {
  if (code < 0xa0) return code < ' ' || code >= 0x7f;
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

/* Whether a byte stands for itself in every escaping. */
static bool is_plain(char byte) {
  static const bool is_special[0x80] = {
      ['"'] = true, ['%'] = true, ['&'] = true, ['/'] = true, [':'] = true, ['\\'] = true};
  const uint8_t code = (uint8_t)byte;
  return code >= ' ' && code < 0x7f && !is_special[code];
}

/* A character, or one byte that is not UTF-8, whose code is then that byte. */
typedef struct character {
  const char *bytes;
  size_t length;
  uint32_t code;
  bool is_valid;
} character;

static character first_character(tn_string text) {
  character first = {.bytes = text.bytes};
  first.length = tn_utf8_decode(text.bytes, text.length, &first.code);
  if (!first.length) return (character){.bytes = text.bytes, .length = 1, .code = (uint8_t)text.bytes[0]};
  first.is_valid = true;
  return first;
}

/* Each of these writes at `out`, and returns the end. None calls printf, which a signal handler must not. */

static char *put_hex(char *out, const char *prefix, uint32_t value, int digits, const char *alphabet) {
  out = stpcpy(out, prefix);
  while (digits-- > 0) *out++ = alphabet[value >> 4 * digits & 15];
  return out;
}

static char *put_code(char *out, character c) { return put_hex(out, "\\u", c.code, 4, "0123456789abcdef"); }

static char *put_bytes(char *out, character c) {
  for (size_t i = 0; i < c.length; i++) out = put_hex(out, "\\x", (uint8_t)c.bytes[i], 2, "0123456789abcdef");
  return out;
}

static char *put_percents(char *out, character c) {
  for (size_t i = 0; i < c.length; i++) out = put_hex(out, "%", (uint8_t)c.bytes[i], 2, "0123456789ABCDEF");
  return out;
}

static char *put_character(char *out, tn_escaping escaping, character c) {
  const bool is_unsafe = !c.is_valid || is_control(c.code);
  const bool needs_backslash = c.code == '"' || c.code == '\\';
  switch (escaping) {
  case TN_ESCAPE_JSON:
    if (is_unsafe) return put_code(out, c);
    if (needs_backslash) *out++ = '\\';
    break;
  case TN_ESCAPE_LITERAL:
    if (c.code == '\n') return stpcpy(out, "\\n");
    if (c.code == '\r') return stpcpy(out, "\\r");
    if (c.code == '\t') return stpcpy(out, "\\t");
    if (is_unsafe) return c.code < 0x80 ? put_code(out, c) : put_bytes(out, c);
    if (needs_backslash) *out++ = '\\';
    break;
  case TN_ESCAPE_DOT:
    if (is_unsafe) return stpcpy(out, "?");
    if (c.code == '&') return stpcpy(out, "&amp;");
    if (needs_backslash) *out++ = '\\';
    break;
  case TN_ESCAPE_FILE_NAME:
    if (is_unsafe || c.code == '/' || c.code == ':') return stpcpy(out, "_");
    break;
  case TN_ESCAPE_PERCENT:
    if (is_unsafe || c.code == '%' || c.code == ':') return put_percents(out, c);
    break;
  case TN_ESCAPE_UTF8: return out + tn_utf8_put(c.code, out);
  default:
    if (is_unsafe) return put_bytes(out, c);
  }
  return mempcpy(out, c.bytes, c.length);
}

size_t tn_escape(tn_escaping escaping, tn_string *text, char *buffer, size_t size) {
  if (!buffer || !size) return 0;
  tn_string rest = text && text->bytes ? *text : (tn_string){0};
  size_t used = 0;
  while (rest.length && used + 1 < size) {
    size_t taken = 1;
    if (is_plain(*rest.bytes)) {
      buffer[used++] = *rest.bytes;
    } else {
      const character next = first_character(rest);
      char escaped[TN_ESCAPE_LEAST_ROOM];
      const size_t length = (size_t)(put_character(escaped, escaping, next) - escaped);
      if (used + length >= size) break;
      memcpy(buffer + used, escaped, length);
      used += length;
      taken = next.length;
    }
    rest.bytes += taken;
    rest.length -= taken;
  }
  buffer[used] = '\0';
  if (text) *text = rest;
  return used;
}

void tn_text_escape(tn_text *text, tn_escaping escaping, tn_string string) {
  size_t plain = 0; /* most texts are plain to their end, and need no second copy */
  while (plain < string.length && is_plain(string.bytes[plain])) plain++;
  tn_text_append(text, string.bytes, plain);
  if (plain == string.length) return;
  string = (tn_string){string.length - plain, string.bytes + plain};
  char piece[256];
  while (string.length) tn_text_append(text, piece, tn_escape(escaping, &string, piece, sizeof piece));
}

bool tn_text_quote(tn_text *text, tn_escaping escaping, tn_string string, size_t limit) {
  size_t shown = string.length <= limit ? string.length : 0;
  while (shown < string.length && shown < limit)
    shown += first_character((tn_string){string.length - shown, string.bytes + shown}).length;
  tn_text_append(text, "\"", 1);
  tn_text_escape(text, escaping, (tn_string){shown, string.bytes});
  tn_text_append(text, "\"", 1);
  return shown < string.length;
}
