/* Literals. The text is walked twice: for the shape and type, and then to store the elements. */
#include "formats/tensors/element.h"
#include "formats/utf8.h"

#include <string.h>
#include <tenon/io.h>

typedef struct literal_reader {
  tn_scope *s;
  const char *start, *at, *end;
  int rank; /* TN_UNKNOWN until the first element or empty list */
  int64_t dims[TN_MAX_RANK];
  tn_dtype written_dtype;
  tn_tensor *tensor; /* NULL on the first walk */
  size_t count;
  char *strings; /* room for the bytes of those still to come */
} literal_reader;

/* Puts the place in front of the scope's message. */
static tn_status fail_at(const literal_reader *reader, const char *at) {
  size_t line = 1, column = 1;
  for (const char *c = reader->start; c < at; c++) {
    line += *c == '\n';
    column = *c == '\n' ? 1 : column + !tn_utf8_is_continuation(*c);
  }
  return line > 1 ? tn_fail_within(reader->s, "line %zu, column %zu", line, column)
                  : tn_fail_within(reader->s, "column %zu", column);
}

static tn_status fail_here(const literal_reader *reader, const char *complaint) {
  tn_fail(reader->s, TN_INVALID_ARGUMENT, "%s", complaint);
  return fail_at(reader, reader->at);
}

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static void skip_spaces(literal_reader *reader) {
  while (reader->at < reader->end && is_space(*reader->at)) reader->at++;
}

static bool take(literal_reader *reader, char c) {
  skip_spaces(reader);
  if (reader->at == reader->end || *reader->at != c) return false;
  reader->at++;
  return true;
}

static bool take_hex(literal_reader *reader, int count, uint32_t *value) {
  if (reader->end - reader->at < count) return false;
  *value = 0;
  for (int i = 0; i < count; i++) {
    char c = *reader->at++;
    int lower = c | 0x20;
    if (!tn_is_digit(c) && (lower < 'a' || lower > 'f')) return false;
    *value = *value << 4 | (uint32_t)(tn_is_digit(c) ? c - '0' : lower - 'a' + 10);
  }
  return true;
}

/* Reads what follows a backslash. Returns the number of bytes that it stands for, or 0 if it is no escape. */
static size_t read_escape(literal_reader *reader, char *bytes) {
  static const char written[] = "\"'\\/bfnrt", meant[] = "\"'\\/\b\f\n\r\t";
  if (reader->at == reader->end) return 0;
  char kind = *reader->at++;
  const char *found = memchr(written, kind, sizeof written - 1);
  uint32_t code, low;
  if (found || (kind == 'x' && take_hex(reader, 2, &code))) {
    bytes[0] = found ? meant[found - written] : (char)code;
    return 1;
  }
  if (kind != 'u' || !take_hex(reader, 4, &code)) return 0;
  if (code >= 0xd800 && code < 0xdc00 && reader->end - reader->at >= 6 && memcmp(reader->at, "\\u", 2) == 0) {
    reader->at += 2;
    if (!take_hex(reader, 4, &low) || low < 0xdc00 || low >= 0xe000) return 0;
    code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
  }
  return tn_utf8_encode(code, bytes);
}

static tn_status read_string(literal_reader *reader, tn_string *string) {
  const char *opening = reader->at++;
  *string = (tn_string){0, reader->strings};
  while (reader->at < reader->end && *reader->at != *opening) {
    const char *from = reader->at++;
    char bytes[4] = {*from};
    size_t length = *from == '\\' ? read_escape(reader, bytes) : 1;
    if (length == 0) {
      reader->at = from;
      return fail_here(reader, "this is no escape; write \\\\ for a backslash");
    }
    if (reader->strings) memcpy(reader->strings + string->length, bytes, length);
    string->length += length;
  }
  if (reader->at == reader->end) {
    reader->at = opening;
    return fail_here(reader, "this string has no closing quote");
  }
  reader->at++;
  if (reader->strings) reader->strings += string->length;
  return TN_OK;
}

static tn_status store(literal_reader *reader, tn_string word, bool is_string) {
  tn_tensor *tensor = reader->tensor;
  if (is_string && tensor->dtype != TN_STRING)
    return tn_fail_word(reader->s, word, "is a string, but %s is wanted", tn_dtype_name(tensor->dtype));
  if (tensor->dtype != TN_STRING) return tn_element_store(reader->s, tensor, reader->count++, word);
  if (!is_string)
    return tn_fail_word(reader->s, word, "needs double quotes to be a string; in a shell, write '\"text\"'");
  ((tn_string *)tensor->data)[reader->count++] = word;
  return TN_OK;
}

static tn_status read_element(literal_reader *reader) {
  const char *from = reader->at;
  tn_string word = {0, from};
  bool is_string = from < reader->end && (*from == '"' || *from == '\'');
  if (is_string) {
    TN_TRY(read_string(reader, &word));
  } else {
    while (reader->at < reader->end && !is_space(*reader->at) && !tn_is_among(*reader->at, "[],")) reader->at++;
    word.length = (size_t)(reader->at - from);
    if (word.length == 0) return fail_here(reader, "a value is missing");
  }
  if (reader->tensor) return store(reader, word, is_string) == TN_OK ? TN_OK : fail_at(reader, from);
  reader->written_dtype = tn_element_wider(reader->written_dtype, is_string ? TN_STRING : tn_element_dtype(word));
  return TN_OK;
}

/* Elements and empty lists show how deep the nesting goes. */
static tn_status reach_bottom(literal_reader *reader, int depth) {
  if (reader->rank == TN_UNKNOWN) reader->rank = depth;
  return reader->rank == depth ? TN_OK : fail_here(reader, "this is not nested as deeply as the values before it");
}

static tn_status close_list(literal_reader *reader, int axis, int64_t length) {
  if (reader->dims[axis] == TN_UNKNOWN) reader->dims[axis] = length;
  if (reader->dims[axis] == length) return TN_OK;
  tn_fail(reader->s, TN_INVALID_ARGUMENT, "this list has length %lld, but those before it have length %lld",
          (long long)length, (long long)reader->dims[axis]);
  return fail_at(reader, reader->at - 1);
}

static tn_status walk(literal_reader *reader) {
  int64_t lengths[TN_MAX_RANK];
  int depth = 0;
  reader->at = reader->start;
  do {
    if (take(reader, '[')) {
      if (depth == TN_MAX_RANK) return fail_here(reader, "lists are nested more deeply than a tensor's 32 dimensions");
      lengths[depth++] = 0;
      if (!take(reader, ']')) continue;
      TN_TRY(reach_bottom(reader, depth));
      TN_TRY(close_list(reader, --depth, 0));
    } else {
      TN_TRY(reach_bottom(reader, depth));
      TN_TRY(read_element(reader));
    }
    while (depth > 0) {
      lengths[depth - 1]++;
      bool has_comma = take(reader, ',');
      if (take(reader, ']')) {
        depth--;
        TN_TRY(close_list(reader, depth, lengths[depth]));
      } else if (reader->at == reader->end) {
        return fail_here(reader, "a ']' is missing; in a shell, put the whole value in quotes");
      } else if (has_comma) {
        break;
      } else {
        return fail_here(reader, "a ',' or a ']' is missing");
      }
    }
  } while (depth > 0);
  skip_spaces(reader);
  if (reader->at == reader->end) return TN_OK;
  return fail_here(reader, *reader->at == ',' ? "a list needs brackets, as in [1, 2], and a fraction a point, as in 1.5"
                                              : "there is more after the end of the value");
}

/* [] cannot be written with further dimensions. */
static void extend_empty(literal_reader *reader, tn_shape wanted) {
  if (reader->rank == 0 || reader->dims[reader->rank - 1] != 0) return;
  for (; reader->rank < wanted.rank; reader->rank++) reader->dims[reader->rank] = TN_MAX(wanted.dims[reader->rank], 0);
}

tn_tensor *tn_literal_parse(tn_scope *s, const void *bytes, size_t length, const tn_tensor *spec) {
  if (!s || (!bytes && length)) {
    tn_fail_null(s, "the literal");
    return NULL;
  }
  const char *text = length ? bytes : "";
  literal_reader reader = {.s = s, .start = text, .end = text + length, .rank = TN_UNKNOWN};
  if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) reader.start += 3;
  for (int i = 0; i < TN_MAX_RANK; i++) reader.dims[i] = TN_UNKNOWN;
  if (walk(&reader) != TN_OK) return NULL;
  if (spec) extend_empty(&reader, spec->shape);

  tn_dtype dtype = spec && spec->dtype ? spec->dtype : reader.written_dtype;
  if (!dtype) dtype = TN_FLOAT32;
  if (tn_dtype_in(dtype, TN_OPAQUES)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s cannot be written as a literal", tn_dtype_name(dtype));
    return NULL;
  }
  char *strings = NULL;
  if (reader.written_dtype == TN_STRING && !(strings = tn_allocate(s, length, 1))) return NULL;
  reader.strings = strings;
  reader.tensor = tn_tensor_new(s, dtype, (tn_shape){reader.rank, reader.dims});
  tn_status filled = reader.tensor && reader.tensor->count ? walk(&reader) : TN_OK;
  tn_tensor *result = reader.tensor ? tn_element_finish(s, reader.tensor, filled) : NULL;
  tn_free(s->context, strings);
  return result;
}
