#include "formats/tensorflow/text_format.h"
#include "formats/tensorflow/saved_model.pb-c.h"
#include "formats/utf8.h"
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_WORD = 400, LENGTH_BYTES = 5 };

static ProtobufCWireType wire_type_of(ProtobufCType type) {
  switch (type) {
  case PROTOBUF_C_TYPE_FLOAT:
  case PROTOBUF_C_TYPE_FIXED32: return PROTOBUF_C_WIRE_TYPE_32BIT;
  case PROTOBUF_C_TYPE_DOUBLE: return PROTOBUF_C_WIRE_TYPE_64BIT;
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_BYTES:
  case PROTOBUF_C_TYPE_MESSAGE: return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
  default: return PROTOBUF_C_WIRE_TYPE_VARINT;
  }
}

typedef struct parser {
  tn_scope *s;
  const char *start, *at, *end;
  tn_text *out;
  int depth;
  char word[LONGEST_WORD + 1];
} parser;

static tn_status refuse(const parser *p, const char *expected) {
  size_t line = 1, column = 1, shown = 0;
  for (const char *at = p->start; at < p->at; at++) {
    line += *at == '\n';
    column = *at == '\n' ? 1 : column + 1;
  }
  while (shown < 24 && p->at + shown < p->end && p->at[shown] >= ' ' && p->at[shown] < 127) shown++;
  if (p->at == p->end) return tn_fail(p->s, TN_DATA_LOSS, "line %zu: expected %s, but the text ends", line, expected);
  if (!shown)
    return tn_fail(p->s, TN_DATA_LOSS, "line %zu, column %zu: expected %s, not the byte \\x%02x", line, column,
                   expected, (unsigned char)*p->at);
  return tn_fail(p->s, TN_DATA_LOSS, "line %zu, column %zu: expected %s, not '%.*s'", line, column, expected,
                 (int)shown, p->at);
}

/* The next character that is no space or comment, or -1 at the end. */
static int peek(parser *p) {
  for (; p->at < p->end; p->at++) {
    if (*p->at == '#')
      while (p->at + 1 < p->end && p->at[1] != '\n') p->at++;
    else if (*p->at != ' ' && (*p->at < '\t' || *p->at > '\r'))
      return (unsigned char)*p->at;
  }
  return -1;
}

static bool accept(parser *p, char wanted) {
  if (peek(p) != wanted) return false;
  p->at++;
  return true;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_in_word(char c) {
  return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '.' || c == '-' || c == '+';
}

/* Copies the name or number that comes next, without passing it, and returns its length; 0 if there is none. */
static size_t peek_word(parser *p) {
  peek(p);
  size_t length = 0;
  for (; length < LONGEST_WORD && p->at + length < p->end && is_in_word(p->at[length]); length++)
    p->word[length] = p->at[length];
  p->word[length] = 0;
  return length < LONGEST_WORD ? length : 0;
}

/* Reads up to `most` digits, and says whether there was one. */
static bool take_digits(parser *p, unsigned base, int most, uint32_t *value) {
  const char *first = p->at;
  for (*value = 0; most-- > 0 && p->at < p->end; p->at++) {
    unsigned digit = is_digit(*p->at) ? (unsigned)(*p->at - '0') : (unsigned)((*p->at | 32) - 'a') % 256 + 10;
    if (digit >= base) break;
    *value = *value * base + digit;
  }
  return p->at > first;
}

static int hex_digits_after(char letter) {
  switch (letter) {
  case 'x':
  case 'X': return 2;
  case 'u': return 4;
  case 'U': return 8;
  default: return 0;
  }
}

static tn_status parse_escape(parser *p) {
  static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
  uint32_t code;
  if (!take_digits(p, 8, 3, &code)) {
    char letter = p->at < p->end ? *p->at : '\0';
    const char *simple = letter ? strchr(letters, letter) : NULL;
    int digits = hex_digits_after(letter);
    if (!simple && !digits) return refuse(p, "an escape");
    p->at++;
    if (simple) code = (uint32_t)meanings[simple - letters];
    if (!simple && (!take_digits(p, 16, digits, &code) || code > 0x10ffff)) return refuse(p, "a character's code");
    if (digits > 2) {
      char bytes[TN_UTF8_LONGEST];
      tn_text_append(p->out, bytes, tn_utf8_put(code, bytes));
      return TN_OK;
    }
  }
  tn_put_fixed(p->out, 1, code);
  return TN_OK;
}

static bool is_quote(int c) { return c == '"' || c == '\''; }

/* Strings that follow one another are one. */
static tn_status parse_string(parser *p) {
  if (!is_quote(peek(p))) return refuse(p, "a string");
  while (is_quote(peek(p))) {
    for (char quote = *p->at++;;) {
      const char *run = p->at;
      while (p->at < p->end && *p->at != quote && *p->at != '\\' && *p->at != '\n') p->at++;
      tn_text_append(p->out, run, (size_t)(p->at - run));
      if (p->at == p->end || *p->at == '\n') return refuse(p, "the end of the string");
      if (*p->at++ == quote) break;
      TN_TRY(parse_escape(p));
    }
  }
  return TN_OK;
}

static bool read_real(parser *p, size_t length, bool is_single, uint64_t *bits) {
  char *end;
  double real = tn_parse_double(p->s->context, p->word, &end);
  float single = (float)real;
  *bits = 0;
  memcpy(bits, is_single ? (void *)&single : &real, is_single ? sizeof single : sizeof real);
  return end > p->word && end + (*end == 'f' || *end == 'F') == p->word + length;
}

static bool read_integer(const char *word, ProtobufCType type, uint64_t *bits) {
  char *end;
  bool is_unsigned = type == PROTOBUF_C_TYPE_UINT64;
  errno = 0;
  *bits = is_unsigned ? strtoull(word, &end, 0) : (uint64_t)strtoll(word, &end, 0);
  if (errno || *end || (is_unsigned && *word == '-')) return false;
  if (type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_FIXED32) return *bits <= UINT32_MAX;
  return is_unsigned || type == PROTOBUF_C_TYPE_INT64 || (int64_t)*bits == (int32_t)*bits;
}

/* A name that the schema lacks becomes a number that it lacks too, which is an error only where it is needed. */
static bool read_enum(char *word, const ProtobufCEnumDescriptor *type, uint64_t *bits) {
  enum { REFERENCE_OFFSET = 100, UNKNOWN_VALUE = 99 };
  if (is_digit(*word) || *word == '-') return read_integer(word, PROTOBUF_C_TYPE_INT32, bits);
  size_t length = strlen(word);
  bool is_reference = length > 4 && !strcmp(word + length - 4, "_REF");
  if (is_reference) word[length - 4] = 0;
  const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value_by_name(type, word);
  const uint64_t offset = is_reference ? REFERENCE_OFFSET : 0;
  *bits = value ? (uint64_t)value->value + offset : UNKNOWN_VALUE;
  return true;
}

static bool read_truth(const char *word, uint64_t *bits) {
  *bits = !strcmp(word, "true") || !strcmp(word, "True") || !strcmp(word, "t") || !strcmp(word, "1");
  return *bits || !strcmp(word, "false") || !strcmp(word, "False") || !strcmp(word, "f") || !strcmp(word, "0");
}

static tn_status parse_scalar(parser *p, const ProtobufCFieldDescriptor *field) {
  size_t length = peek_word(p);
  if (!length) return refuse(p, "a value");
  uint64_t bits = 0;
  if (field && (field->type == PROTOBUF_C_TYPE_FLOAT || field->type == PROTOBUF_C_TYPE_DOUBLE)) {
    if (!read_real(p, length, field->type == PROTOBUF_C_TYPE_FLOAT, &bits)) return refuse(p, "a number");
  } else if (field && field->type == PROTOBUF_C_TYPE_BOOL) {
    if (!read_truth(p->word, &bits)) return refuse(p, "true or false");
  } else if (field && field->type == PROTOBUF_C_TYPE_ENUM) {
    if (!read_enum(p->word, field->descriptor, &bits)) return refuse(p, "a name");
  } else if (field && !read_integer(p->word, field->type, &bits)) {
    return refuse(p, "an integer in range");
  }
  p->at += length;
  ProtobufCWireType wire_type = field ? wire_type_of(field->type) : PROTOBUF_C_WIRE_TYPE_VARINT;
  if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
    tn_put_varint(p->out, bits);
  else
    tn_put_fixed(p->out, wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8, bits);
  return TN_OK;
}

static tn_status parse_fields(parser *p, const ProtobufCMessageDescriptor *type, int closer);

static tn_status parse_message(parser *p, const ProtobufCMessageDescriptor *type) {
  int closer = accept(p, '{') ? '}' : '>';
  if (closer == '>' && !accept(p, '<')) return refuse(p, "'{'");
  if (++p->depth > p->s->context->options.max_nesting)
    return tn_fail(p->s, TN_LIMIT_EXCEEDED, "messages nest deeper than the limit of %d (max_nesting)",
                   p->s->context->options.max_nesting);
  TN_TRY(parse_fields(p, type, closer));
  p->at++;
  p->depth--;
  return TN_OK;
}

/* A length comes before its bytes, so room is left for the longest, and it is padded to fill that. */
static tn_status parse_with_length(parser *p, const ProtobufCFieldDescriptor *field) {
  tn_put_fixed(p->out, LENGTH_BYTES, 0);
  size_t start = p->out->length;
  TN_TRY(field->type == PROTOBUF_C_TYPE_MESSAGE ? parse_message(p, field->descriptor) : parse_string(p));
  TN_TRY(tn_text_status(p->s, p->out));
  size_t length = p->out->length - start;
  if (length > INT32_MAX) return refuse(p, "a field of under 2 GiB");
  for (size_t i = 0; i < LENGTH_BYTES; i++)
    p->out->bytes[start - LENGTH_BYTES + i] = (char)((length >> 7 * i & 127) | (i < LENGTH_BYTES - 1 ? 128 : 0));
  return TN_OK;
}

/* `field` is NULL for one that is skipped. */
static tn_status parse_value(parser *p, const ProtobufCFieldDescriptor *field) {
  if (field) {
    ProtobufCWireType wire_type = wire_type_of(field->type);
    tn_put_varint(p->out, (uint64_t)field->id << 3 | wire_type);
    return wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? parse_with_length(p, field) : parse_scalar(p, field);
  }
  size_t length = p->out->length;
  int next = peek(p);
  if (next == '{' || next == '<')
    TN_TRY(parse_message(p, NULL));
  else
    TN_TRY(is_quote(next) ? parse_string(p) : parse_scalar(p, NULL));
  p->out->length = length;
  return TN_OK;
}

/* Passes the name of an extension, or of the type of an Any, which may be written out as that message. The one such
 * message that a model needs is an asset's. */
static bool names_asset(parser *p) {
  bool is_asset = false;
  while (p->at < p->end && !accept(p, ']')) {
    size_t length = peek_word(p);
    is_asset = !strcmp(p->word, "tensorflow.AssetFileDef");
    p->at += TN_MAX(length, p->at < p->end);
  }
  return is_asset;
}

static tn_status parse_field(parser *p, const ProtobufCMessageDescriptor *type) {
  const ProtobufCFieldDescriptor *field = NULL;
  ProtobufCFieldDescriptor asset;
  if (p->depth > 0 && accept(p, '[')) {
    if (names_asset(p) && type == &tn_pb__any__descriptor) {
      asset = *protobuf_c_message_descriptor_get_field_by_name(type, "value");
      asset.type = PROTOBUF_C_TYPE_MESSAGE;
      asset.descriptor = &tn_pb__asset_file__descriptor;
      field = &asset;
    }
  } else {
    size_t length = peek_word(p);
    if (type) field = protobuf_c_message_descriptor_get_field_by_name(type, p->word);
    if (!length) return refuse(p, "a field's name");
    p->at += length;
  }
  if (!accept(p, ':') && peek(p) != '{' && peek(p) != '<' && peek(p) != '[') return refuse(p, "':' or '{'");
  if (!accept(p, '[')) return parse_value(p, field);
  if (accept(p, ']')) return TN_OK;
  do TN_TRY(parse_value(p, field));
  while (accept(p, ','));
  return accept(p, ']') ? TN_OK : refuse(p, "',' or ']'");
}

static tn_status parse_fields(parser *p, const ProtobufCMessageDescriptor *type, int closer) {
  while (peek(p) != closer) {
    if (p->at == p->end) return refuse(p, "'}'");
    TN_TRY(parse_field(p, type));
    if (!accept(p, ',')) accept(p, ';');
  }
  return TN_OK;
}

static void start_parser(parser *p, tn_string text) {
  p->start = p->at = text.bytes;
  p->end = text.bytes + text.length;
}

bool tn_text_format_starts_as(tn_string text, const ProtobufCMessageDescriptor *type) {
  parser p = {0};
  start_parser(&p, text);
  return peek_word(&p) && protobuf_c_message_descriptor_get_field_by_name(type, p.word);
}

tn_status tn_text_format_parse(tn_scope *s, const ProtobufCMessageDescriptor *type, tn_string text, tn_text *binary) {
  parser p = {.s = s, .out = binary};
  start_parser(&p, text);
  TN_TRY(parse_fields(&p, type, -1));
  return tn_text_status(s, binary);
}

static void print_string(tn_text *out, tn_bytes bytes) {
  tn_text_append(out, "\"", 1);
  for (; bytes.at < bytes.end; bytes.at++) {
    uint8_t byte = *bytes.at;
    char octal[] = {'\\', (char)('0' + (byte >> 6)), (char)('0' + (byte >> 3 & 7)), (char)('0' + (byte & 7))};
    if (byte == '"' || byte == '\\') tn_text_append(out, "\\", 1);
    if (byte >= ' ' && byte < 127)
      tn_text_append(out, &byte, 1);
    else
      tn_text_append(out, octal, sizeof octal);
  }
  tn_text_append(out, "\"", 1);
}

static void print_scalar(tn_text *out, const ProtobufCFieldDescriptor *field, uint64_t bits) {
  float single;
  double real;
  memcpy(&single, &bits, sizeof single);
  memcpy(&real, &bits, sizeof real);
  const ProtobufCEnumValue *named =
      field->type == PROTOBUF_C_TYPE_ENUM ? protobuf_c_enum_descriptor_get_value(field->descriptor, (int)bits) : NULL;
  switch (field->type) {
  case PROTOBUF_C_TYPE_FLOAT: tn_text_printf(out, "%.9g", isnan(single) ? NAN : single); break;
  case PROTOBUF_C_TYPE_DOUBLE: tn_text_printf(out, "%.17g", isnan(real) ? NAN : real); break;
  case PROTOBUF_C_TYPE_BOOL: tn_text_printf(out, "%s", bits ? "true" : "false"); break;
  case PROTOBUF_C_TYPE_UINT64: tn_text_printf(out, "%llu", (unsigned long long)bits); break;
  default:
    if (named)
      tn_text_printf(out, "%s", named->name);
    else
      tn_text_printf(out, "%lld", (long long)bits);
  }
}

static bool take_packed(tn_bytes *bytes, ProtobufCWireType wire_type, uint64_t *bits) {
  if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) return tn_take_varint(bytes, bits);
  return tn_take_fixed(bytes, wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8, bits);
}

static void print_fields(tn_text *out, const ProtobufCMessageDescriptor *type, tn_bytes bytes, int indent) {
  for (tn_field value; tn_take_field(&bytes, &value);) {
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(type, value.number);
    if (!field) continue;
    ProtobufCWireType wire_type = wire_type_of(field->type);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
      tn_text_printf(out, "%*s%s {\n", indent, "", field->name);
      print_fields(out, field->descriptor, value.bytes, indent + 2);
      tn_text_printf(out, "%*s}\n", indent, "");
      continue;
    }
    bool is_packed = value.wire_type != wire_type;
    for (bool is_first = true; is_packed ? take_packed(&value.bytes, wire_type, &value.value) : is_first;
         is_first = false) {
      tn_text_printf(out, "%*s%s: ", indent, "", field->name);
      if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        print_string(out, value.bytes);
      else
        print_scalar(out, field, value.value);
      tn_text_append(out, "\n", 1);
    }
  }
}

tn_status tn_text_format_print(tn_scope *s, const ProtobufCMessageDescriptor *type, tn_bytes binary, tn_text *text) {
  print_fields(text, type, binary, 0);
  return tn_text_status(s, text);
}
