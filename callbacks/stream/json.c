#include "callbacks/stream/json.h"
#include "formats/utf8.h"
#include <string.h>
#include <tenon/io.h>

static void append_escaped(tn_stream_buffer *buffer, tn_escaping escaping, const char *text) {
  tn_string rest = {strlen(text), text};
  char piece[256];
  do tn_stream_append(buffer, piece, tn_escape(escaping, &rest, piece, sizeof piece));
  while (rest.length);
}

void tn_stream_append_utf8(tn_stream_buffer *buffer, const char *text) { append_escaped(buffer, TN_ESCAPE_UTF8, text); }

void tn_stream_append_json(tn_stream_buffer *buffer, const char *text) {
  tn_stream_append_text(buffer, "\"");
  append_escaped(buffer, TN_ESCAPE_JSON, text);
  tn_stream_append_text(buffer, "\"");
}

static void skip_space(char **at) { *at += strspn(*at, " \t\r\n"); }

static bool take(char **at, char wanted) {
  skip_space(at);
  return **at == wanted && ++*at;
}

/* Reads the XXXX of \uXXXX. */
static bool read_unit(const char *at, uint32_t *unit) {
  *unit = 0;
  for (int i = 0; i < 4; i++) {
    int letter = at[i] | 32;
    bool is_digit = at[i] >= '0' && at[i] <= '9';
    if (!is_digit && (letter < 'a' || letter > 'f')) return false;
    *unit = *unit << 4 | (uint32_t)(is_digit ? at[i] - '0' : letter - 'a' + 10);
  }
  return true;
}

/* `*at` is after the backslash. */
static bool take_escape(char **at, char **out) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *letter = **at ? strchr(letters, **at) : NULL;
  uint32_t code, low;
  if (letter) {
    ++*at;
    *(*out)++ = meanings[letter - letters];
    return true;
  }
  if (**at != 'u' || !read_unit(*at + 1, &code)) return false;
  *at += 5;
  if (code >> 10 == 0xd800 >> 10 && !strncmp(*at, "\\u", 2) && read_unit(*at + 2, &low) && low >> 10 == 0xdc00 >> 10) {
    code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    *at += 6;
  }
  *out += tn_utf8_put(code && tn_is_character(code) ? code : 0xfffd, *out);
  return true;
}

/* Writes the text and a NUL at `*out`, which must not be past the opening quote, and so never overtakes the reading. */
static bool take_string(char **at, char **out) {
  if (!take(at, '"')) return false;
  while (**at != '"') {
    char next = *(*at)++;
    if (!next || (next == '\\' && !take_escape(at, out))) return false;
    if (next != '\\') *(*out)++ = next;
  }
  ++*at;
  *(*out)++ = '\0';
  return true;
}

/* Protocol buffers write 64-bit numbers in quotes. */
static bool take_number(char **at, int64_t *integer) {
  bool is_quoted = take(at, '"');
  const char *digits = *at;
  bool is_number = tn_stream_take_integer(&digits, digits + strspn(digits, "-0123456789"), integer);
  *at += digits - *at;
  return is_number && (!is_quoted || take(at, '"'));
}

/* Brackets are counted rather than followed, so depth costs nothing. */
static bool skip_value(char **at) {
  for (size_t depth = 0; depth || (**at != ',' && **at != '}');) {
    char next = **at, *out = *at;
    if (!next || (next == ']' && !depth)) return false;
    if (next == '"' && !take_string(at, &out)) return false;
    if (next != '"') ++*at;
    if (next == '[' || next == '{') depth++;
    if (next == ']' || next == '}') depth--;
  }
  return true;
}

static bool take_member(char **at, tn_member *member) {
  char *out = *at;
  if (member->kind == TN_MEMBER_INTEGER) return take_number(at, &member->integer);
  member->text = out;
  if (member->kind == TN_MEMBER_TEXT) return take_string(at, &out);
  member->integer = 0;
  if (!take(at, '[')) return false;
  if (take(at, ']')) return true;
  do {
    if (!take_string(at, &out)) return false;
    member->integer++;
  } while (take(at, ','));
  return take(at, ']');
}

bool tn_stream_read_json(char *at, size_t count, tn_member *members) {
  if (!take(&at, '{')) return false;
  for (bool is_first = true; !take(&at, '}'); is_first = false) {
    if (!is_first && !take(&at, ',')) return false;
    char *key = at, *out = at;
    if (!take_string(&at, &out) || !take(&at, ':')) return false;
    size_t index = 0;
    while (index < count && strcmp(members[index].key, key) != 0) index++;
    if (!(index < count ? take_member(&at, &members[index]) : skip_value(&at))) return false;
  }
  skip_space(&at);
  return !*at;
}
