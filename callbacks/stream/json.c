#include "callbacks/stream/json.h"
#include <stdio.h>
#include <string.h>

/* The bytes of the well-formed character that starts here, or 0. */
static size_t sequence_length(const unsigned char *at) {
  if (*at < 0x80) return 1;
  size_t length = (size_t)__builtin_clz(~((unsigned)*at << 24));
  if (length < 2 || length > 4) return 0;
  uint32_t code = *at & 0x7fu >> length;
  for (size_t i = 1; i < length; i++) {
    if (at[i] >> 6 != 2) return 0;
    code = code << 6 | (at[i] & 0x3f);
  }
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

static size_t encode_character(uint32_t code, char *bytes) {
  size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3f));
  bytes[0] = (char)(length == 1 ? code : 0xff00u >> length | code);
  return length;
}

static void append_characters(tn_stream_buffer *buffer, const char *text, bool escapes) {
  const unsigned char *at = (const unsigned char *)text, *plain = at;
  while (*at) {
    size_t length = sequence_length(at);
    if (length && !(escapes && (*at < ' ' || *at == '"' || *at == '\\'))) {
      at += length;
      continue;
    }
    char other[8];
    tn_stream_append(buffer, plain, (size_t)(at - plain));
    length = length ? (size_t)snprintf(other, sizeof other, "\\u%04x", *at) : encode_character(*at, other);
    tn_stream_append(buffer, other, length);
    plain = ++at;
  }
  tn_stream_append(buffer, plain, (size_t)(at - plain));
}

void tn_stream_append_utf8(tn_stream_buffer *buffer, const char *text) { append_characters(buffer, text, false); }

void tn_stream_append_json(tn_stream_buffer *buffer, const char *text) {
  tn_stream_append_text(buffer, "\"");
  append_characters(buffer, text, true);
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
  *out += encode_character(code == 0 || (code >= 0xd800 && code <= 0xdfff) ? 0xfffd : code, *out);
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
