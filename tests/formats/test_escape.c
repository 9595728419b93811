#include "tests/support/support.h"
#include <locale.h>
#include <string.h>
#include <wchar.h>

TENON_SUITE(escape);

enum { LONGEST_TEXT = 24, ESCAPED_SIZE = LONGEST_TEXT * 6 + 3 };

static tn_string escape_in_pieces(tn_escaping escaping, tn_string text, size_t piece_size, char *whole) {
  size_t length = 0;
  while (text.length) length += tn_escape(escaping, &text, whole + length, piece_size);
  whole[length] = '\0';
  return (tn_string){length, whole};
}

Test(escape, each_escaping_writes_what_its_reader_needs) {
  /* U+009B, U+202E, a stray byte, and U+00E9. */
  static const char text[] = "a\"\\&/:%\n\033\177\xc2\x9b\xe2\x80\xae\xff\xc3\xa9";
  static const char *const expected[] = {
      [TN_ESCAPE_TERMINAL] = "a\"\\&/:%\\x0a\\x1b\\x7f\\xc2\\x9b\\xe2\\x80\\xae\\xff\xc3\xa9",
      [TN_ESCAPE_JSON] = "a\\\"\\\\&/:%\\u000a\\u001b\\u007f\\u009b\\u202e\\u00ff\xc3\xa9",
      [TN_ESCAPE_LITERAL] = "a\\\"\\\\&/:%\\n\\u001b\\u007f\\xc2\\x9b\\xe2\\x80\\xae\\xff\xc3\xa9",
      [TN_ESCAPE_DOT] = "a\\\"\\\\&amp;/:%??????\xc3\xa9",
      [TN_ESCAPE_FILE_NAME] = "a\"\\&__%______\xc3\xa9",
      [TN_ESCAPE_PERCENT] = "a\"\\&/%3A%25%0A%1B%7F%C2%9B%E2%80%AE%FF\xc3\xa9",
      [TN_ESCAPE_UTF8] = "a\"\\&/:%\n\033\177\xc2\x9b\xe2\x80\xae\xc3\xbf\xc3\xa9"};
  for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
    char whole[ESCAPED_SIZE];
    escape_in_pieces((tn_escaping)i, (tn_string){sizeof text - 1, text}, TN_ESCAPE_LEAST_ROOM, whole);
    cr_expect_str_eq(whole, expected[i]);
  }
}

Test(escape, a_small_buffer_takes_whole_characters_only) {
  tn_string text = {4, "a\xc3\xa9\n"};
  char buffer[5];
  cr_assert_eq(tn_escape(TN_ESCAPE_TERMINAL, &text, buffer, 0), 0);
  cr_assert_eq(tn_escape(TN_ESCAPE_TERMINAL, &text, buffer, 3), 1);
  cr_assert_eq(tn_escape(TN_ESCAPE_TERMINAL, &text, buffer, 5), 2);
  cr_assert_str_eq(buffer, "\xc3\xa9");
  cr_assert_eq(tn_escape(TN_ESCAPE_TERMINAL, &text, buffer, 5), 4);
  cr_assert_eq(text.length, 0);
  cr_assert_eq(tn_escape(TN_ESCAPE_TERMINAL, NULL, buffer, 5), 0);
  cr_assert_str_empty(buffer);
}

static bool is_among_controls(wchar_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) ||
         wcschr(L"\u061c\u200e\u200f\u2028\u2029\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069", c);
}

/* By the C library's reading of UTF-8. */
static bool is_harmless(tn_string text) {
  mbstate_t state = {0};
  for (size_t at = 0; at < text.length;) {
    wchar_t c;
    size_t length = mbrtowc(&c, text.bytes + at, text.length - at, &state);
    if (length > 4 || c > 0x10ffff || is_among_controls(c)) return false;
    at += length;
  }
  return true;
}

Test(escape, random_bytes_come_out_harmless_and_read_back) {
  cr_assert_not_null(setlocale(LC_CTYPE, "C.UTF-8"));
  static const char edges[] = "\0a\"\\\x7f\x80\x81\x8e\x8f\x90\x9c\x9f\xa0\xa6\xa9\xae\xaf\xbf\xc0\xc2\xd8\xe0\xe2\xe2"
                              "\xed\xf0\xf4\xf5\xff";
  size_t harmless = 0;
  seed_random(13);
  for (int round = 0; round < 20000; round++) {
    char bytes[LONGEST_TEXT], whole[ESCAPED_SIZE + TN_ESCAPE_LEAST_ROOM];
    tn_string text = {1 + random_below(round % 8 ? 4 : LONGEST_TEXT), bytes};
    for (size_t i = 0; i < text.length; i++) bytes[i] = edges[random_below(sizeof edges - 1)];
    for (tn_escaping escaping = TN_ESCAPE_TERMINAL; escaping < TN_ESCAPE_UTF8; escaping++)
      if (!is_harmless(escape_in_pieces(escaping, text, TN_ESCAPE_LEAST_ROOM, whole))) cr_assert_fail("%s", whole);

    tn_string shown = escape_in_pieces(TN_ESCAPE_TERMINAL, text, TN_ESCAPE_LEAST_ROOM, whole);
    if (is_harmless(text) != (shown.length == text.length)) cr_assert_fail("%s is escaped needlessly", whole);
    harmless += is_harmless(text);

    size_t length = escape_in_pieces(TN_ESCAPE_LITERAL, text, TN_ESCAPE_LEAST_ROOM, whole + 1).length;
    whole[0] = '"';
    whole[length + 1] = '"';
    const tn_string *back = tn_tensor_data(tn_literal_parse(s, whole, length + 2, NULL));
    if (!back || back->length != text.length || memcmp(back->bytes, bytes, text.length) != 0)
      cr_assert_fail("%.*s does not read back", (int)length + 2, whole);
    tn_scope_reset(s);
  }
  cr_assert_gt(harmless, 100);
}
