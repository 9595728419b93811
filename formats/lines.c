#include "formats/lines.h"
#include "formats/utf8.h"
#include <string.h>

static bool starts_with(const tn_file *file, const char *prefix) {
  return file->length >= strlen(prefix) && !memcmp(file->bytes, prefix, strlen(prefix));
}

bool tn_is_utf16(const tn_file *file) { return starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff"); }

static uint32_t unit_at(const tn_file *file, size_t width, size_t at) {
  if (width == 1) return file->bytes[at];
  size_t high = file->bytes[0] == 0xff;
  return (uint32_t)file->bytes[at + high] << 8 | file->bytes[at + !high];
}

static size_t end_of_piece(const tn_file *file, size_t width, size_t at, size_t least) {
  if (least >= file->length - at) return file->length;
  for (at += least / width * width; at + width < file->length; at += width) {
    uint32_t unit = unit_at(file, width, at);
    bool is_lone_return = unit == '\r' && unit_at(file, width, TN_MIN(at + width, file->length - width)) != '\n';
    if (is_lone_return || (unit && unit < 128 && strchr("\n\t ,;|", (int)unit))) return at + width;
  }
  return file->length;
}

static tn_status append_utf16(tn_scope *s, const tn_file *file, size_t at, size_t end, tn_text *text) {
  if (end % 2) return tn_fail(s, TN_DATA_LOSS, "the UTF-16 text is cut short");
  for (; at < end; at += 2) {
    uint32_t code = unit_at(file, 2, at), next = at + 2 < end ? unit_at(file, 2, at + 2) : 0;
    if (code >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
      at += 2;
    }
    char bytes[TN_UTF8_LONGEST];
    size_t length = tn_utf8_encode(code, bytes);
    if (!length) return tn_fail(s, TN_DATA_LOSS, "the UTF-16 text is damaged at byte %zu", at);
    tn_text_append(text, bytes, length);
  }
  return TN_OK;
}

static void unify_line_ends(tn_text *text, size_t start) {
  const char *end = text->bytes + text->length;
  char *kept = memchr(text->bytes + start, '\r', text->length - start);
  if (!kept) return;
  for (const char *at = kept; at < end; at++) {
    if (*at != '\r')
      *kept++ = *at;
    else if (at + 1 == end || at[1] != '\n')
      *kept++ = '\n';
  }
  text->length = (size_t)(kept - text->bytes);
}

tn_status tn_lines_decode(tn_scope *s, const tn_file *file, size_t *at, size_t least, tn_text *text) {
  size_t width = tn_is_utf16(file) ? 2 : 1, first = *at, start = text->length;
  if (first == 0 && width == 2) first = 2;
  if (first == 0 && starts_with(file, "\xef\xbb\xbf")) first = 3;
  *at = end_of_piece(file, width, first, least);
  if (width == 2)
    TN_TRY(append_utf16(s, file, first, *at, text));
  else
    tn_text_append(text, file->bytes + first, *at - first);
  tn_file_done_with(file, file->bytes + first, file->bytes + *at);
  if (text->length == start || text->failed) return tn_text_status(s, text);
  if (memchr(text->bytes + start, '\0', text->length - start))
    return tn_fail(s, TN_DATA_LOSS, "this holds a NUL byte, so it is not text in UTF-8, or in UTF-16 with its mark");
  unify_line_ends(text, start);
  if (*at == file->length && text->bytes[text->length - 1] == '\x1a') text->length--; /* DOS's end of a file */
  text->bytes[text->length] = '\0';
  return TN_OK;
}
