/* The tokens of a prototype, and errors that point at them. */
#include "ops/host/parser.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static bool is_continuation(char c) { return (c & 0xc0) == 0x80; }

static int digit_value(char c) {
  if (is_digit(c)) return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : 16;
}

static size_t count_characters(const char *text, size_t length) {
  size_t count = 0;
  for (size_t i = 0; i < length; i++) count += !is_continuation(text[i]);
  return count;
}

bool tn_prototype_fail(tn_scope *s, const char *text, size_t at, const char *format, ...) {
  enum { BEFORE = 100, AFTER = 60 };
  size_t line = 1, start = 0, end = at + strcspn(text + at, "\r\n");
  for (size_t i = 0; i < at; i++)
    if (text[i] == '\n') {
      line++;
      start = i + 1;
    }
  size_t first = at - TN_MIN(at - start, BEFORE), last = TN_MIN(end, at + AFTER);
  while (first < at && is_continuation(text[first])) first++;
  while (last > at && is_continuation(text[last])) last--;

  tn_text message = {.context = s->context};
  tn_text_printf(&message, "bad prototype at ");
  if (line > 1) tn_text_printf(&message, "line %zu, ", line);
  tn_text_printf(&message, "column %zu: ", count_characters(text + start, at - start) + 1);
  va_list arguments;
  va_start(arguments, format);
  tn_text_vprintf(&message, format, arguments);
  va_end(arguments);
  const char *cut = first > start ? "..." : "";
  tn_text_printf(&message, "\n  %s", cut);
  for (size_t i = first; i < last; i++)
    tn_text_append(&message, (unsigned char)text[i] < ' ' || text[i] == 127 ? " " : text + i, 1);
  tn_text_printf(&message, "%s\n  %*s^", last < end ? "..." : "",
                 (int)(strlen(cut) + count_characters(text + first, at - first)), "");
  if (!tn_text_status(s, &message)) tn_fail(s, TN_INVALID_ARGUMENT, "%s", tn_text_string(&message));
  tn_text_free(&message);
  return false;
}

static int base_of(const char *number) {
  if (number[0] != '0') return 10;
  if ((number[1] | 32) == 'x') return 16;
  return (number[1] | 32) == 'b' ? 2 : 8;
}

static bool scan_number(tn_cparser *parser, tn_ctoken *token) {
  const char *start = parser->text + token->at, *c = start;
  int base = base_of(start);
  if (base == 16 || base == 2) c += 2;
  const char *digits = c;
  while (digit_value(*c) < (base == 16 ? 16 : 10)) c++;
  bool is_bad = c == digits;
  if (*c == '.' || (*c | 32) == (base == 16 ? 'p' : 'e')) {
    char *end;
    double real = tn_parse_double(parser->s->context, start, &end);
    c = end;
    token->literal = tn_cvalue_real((*c | 32) == 'f' ? (float)real : real);
    c += (*c | 32) == 'f' || (*c | 32) == 'l';
    is_bad = false;
  } else {
    uint64_t value = 0;
    for (; digits < c; digits++) {
      is_bad |= digit_value(*digits) >= base;
      if (!tn_size_multiply(value, base, &value) || !tn_size_add(value, digit_value(*digits), &value))
        return TN_SYNTAX_ERROR(parser, token->at, "this number does not fit in 64 bits");
    }
    token->literal = tn_cvalue_integer(value);
    c += strspn(c, "uUlL");
  }
  if (is_bad || is_letter(*c) || is_digit(*c) || *c == '.')
    return TN_SYNTAX_ERROR(parser, token->at, "this is not a number as C writes one; a product is written '2 * n'");
  token->length = c - start;
  return true;
}

/* Reads what follows a backslash; -1 if that is no escape. */
static int scan_escape(const char **cursor) {
  static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
  const char *c = *cursor, *letter = *c ? strchr(letters, *c) : NULL;
  if (letter) {
    ++*cursor;
    return meanings[letter - letters];
  }
  int base = *c == 'x' ? 16 : 8, value = 0, count = 0;
  for (c += base == 16; count < (base == 16 ? 2 : 3) && digit_value(*c) < base; count++)
    value = value * base + digit_value(*c++);
  *cursor = c;
  return count && value < 256 ? value : -1;
}

static bool scan_quoted(tn_cparser *parser, tn_ctoken *token) {
  const char *start = parser->text + token->at, *end = start + 1;
  while (*end && *end != *start) end += *end == '\\' && end[1] ? 2 : 1;
  if (!*end) return TN_SYNTAX_ERROR(parser, token->at, "this quote is never closed");
  char *bytes = tn_arena_zeroed(parser->s, parser->arena, end - start, 1);
  if (!bytes) return false;
  size_t length = 0;
  for (const char *c = start + 1; c < end;) {
    size_t at = c - parser->text;
    int byte = (unsigned char)*c++;
    if (byte == '\\') byte = scan_escape(&c);
    if (byte < 0) return TN_SYNTAX_ERROR(parser, at, "C has no such escape");
    bytes[length++] = (char)byte;
  }
  if (*start == '\'' && length != 1)
    return TN_SYNTAX_ERROR(parser, token->at, "single quotes hold one byte; a string is written in double quotes");
  token->literal = *start == '"' ? tn_cvalue_text((tn_string){length, bytes}) : tn_cvalue_integer((uint8_t)bytes[0]);
  token->length = end + 1 - start;
  return true;
}

static bool scan_token(tn_cparser *parser, tn_ctoken *token) {
  static const char *const long_marks[] = {"...", "<=", ">=", "==", "!=", "<<", "->"};
  const char *c = parser->text + token->at;
  if (is_letter(*c)) {
    token->kind = TN_CTOKEN_WORD;
    while (is_letter(c[token->length]) || is_digit(c[token->length])) token->length++;
    return true;
  }
  token->kind = TN_CTOKEN_LITERAL;
  if (is_digit(*c) || (*c == '.' && is_digit(c[1]))) return scan_number(parser, token);
  if (*c == '"' || *c == '\'') return scan_quoted(parser, token);
  if (*c <= ' ' || (unsigned char)*c > '~')
    return TN_SYNTAX_ERROR(parser, token->at, "the byte 0x%02x has no place in a C declaration", (unsigned char)*c);
  token->kind = TN_CTOKEN_MARK;
  token->length = 1;
  for (size_t i = 0; i < TN_COUNT_OF(long_marks); i++)
    if (!strncmp(c, long_marks[i], strlen(long_marks[i]))) token->length = strlen(long_marks[i]);
  return true;
}

static bool skip_blanks(tn_cparser *parser, size_t *at) {
  for (;;) {
    *at += strspn(parser->text + *at, " \t\r\n\f\v");
    const char *c = parser->text + *at;
    if (c[0] == '\\' && (c[1] == '\n' || c[1] == '\r')) {
      ++*at;
    } else if (c[0] == '/' && c[1] == '/') {
      *at += strcspn(c, "\n");
    } else if (c[0] == '/' && c[1] == '*') {
      const char *end = strstr(c + 2, "*/");
      if (!end) return TN_SYNTAX_ERROR(parser, *at, "this comment is never closed");
      *at = end + 2 - parser->text;
    } else {
      return true;
    }
  }
}

static bool sees_any(const tn_cparser *parser, const tn_ctoken *token, const char *const *words) {
  while (*words && !tn_ctoken_is(parser, token, *words)) words++;
  return *words;
}

static bool skip_attribute(tn_cparser *parser) {
  static const char *const significant[] = {"packed", "__packed__", "vector_size", "__vector_size__",
                                            "ms_abi", "__ms_abi__", "aligned",     "__aligned__",
                                            "mode",   "__mode__",   NULL};
  const tn_ctoken *first = parser->token;
  if (!tn_cparser_skip_group(parser)) return false;
  for (const tn_ctoken *token = first; token < parser->token; token++)
    if (sees_any(parser, token, significant))
      return TN_SYNTAX_ERROR(parser, token->at, "this attribute changes how values are passed, which is not supported");
  return true;
}

static bool drop_noise(tn_cparser *parser) {
  static const char *const noise[] = {"restrict",  "__restrict", "__restrict__",  "volatile",  "__volatile__",
                                      "register",  "static",     "inline",        "__inline",  "__inline__",
                                      "_Noreturn", "_Nonnull",   "__extension__", "_Nullable", NULL};
  static const char *const attributes[] = {"__attribute__", "__attribute", "__declspec", NULL};
  tn_ctoken *kept = parser->tokens.items;
  for (parser->token = kept; parser->token->kind != TN_CTOKEN_END;) {
    if (sees_any(parser, parser->token, noise)) {
      parser->token++;
    } else if (tn_cparser_accept(parser, "extern")) {
      parser->token += parser->token->kind == TN_CTOKEN_LITERAL; /* extern "C" */
    } else if (sees_any(parser, parser->token, attributes) && tn_ctoken_is(parser, parser->token + 1, "(")) {
      parser->token++;
      if (!skip_attribute(parser)) return false;
    } else if (tn_cparser_sees(parser, "[") && tn_ctoken_is(parser, parser->token + 1, "[")) {
      if (!skip_attribute(parser)) return false;
    } else {
      *kept++ = *parser->token++;
    }
  }
  *kept = *parser->token;
  parser->token = parser->tokens.items;
  return true;
}

bool tn_cparser_scan(tn_cparser *parser) {
  for (size_t at = 0;;) {
    if (!skip_blanks(parser, &at)) return false;
    tn_ctoken token = {.at = at};
    if (parser->text[at] && !scan_token(parser, &token)) return false;
    if (TN_PUSH(parser->s, &parser->tokens, token)) return false;
    if (token.kind == TN_CTOKEN_END) return drop_noise(parser);
    at += token.length;
  }
}

bool tn_cparser_accept(tn_cparser *parser, const char *text) {
  bool is_there = tn_cparser_sees(parser, text);
  parser->token += is_there;
  return is_there;
}

bool tn_cparser_expected(tn_cparser *parser, const char *what) {
  const tn_ctoken *token = parser->token;
  if (token->kind == TN_CTOKEN_END) return TN_SYNTAX_ERROR(parser, token->at, "expected %s, but the text ends", what);
  return TN_SYNTAX_ERROR(parser, token->at, "expected %s, but found '%.*s'", what, (int)TN_MIN(token->length, 60),
                         parser->text + token->at);
}

bool tn_cparser_expect(tn_cparser *parser, const char *text) {
  return tn_cparser_accept(parser, text) || tn_cparser_expected(parser, (char[]){'\'', text[0], '\'', 0});
}

const char *tn_cparser_text_since(tn_cparser *parser, const tn_ctoken *first) {
  const tn_ctoken *last = parser->token - 1;
  return tn_arena_text(parser->s, parser->arena, parser->text + first->at, last->at + last->length - first->at);
}

const char *tn_cparser_name(tn_cparser *parser, const char *what) {
  if (parser->token->kind == TN_CTOKEN_WORD) return tn_cparser_text_since(parser, parser->token++);
  tn_cparser_expected(parser, what);
  return NULL;
}

bool tn_cparser_skip_group(tn_cparser *parser) {
  size_t at = parser->token->at;
  for (size_t depth = 0; parser->token->kind != TN_CTOKEN_END;) {
    depth += tn_cparser_sees(parser, "(") || tn_cparser_sees(parser, "[");
    depth -= tn_cparser_sees(parser, ")") || tn_cparser_sees(parser, "]");
    parser->token++;
    if (!depth) return true;
  }
  return TN_SYNTAX_ERROR(parser, at, "this bracket is never closed");
}
