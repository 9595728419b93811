#include "terminal.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

void *must_have(void *block) {
  if (block) return block;
  fputs("tenon: out of memory\n", stderr);
  exit(EXIT_FAILURE);
}

static char *format_list(const char *format, va_list arguments) {
  char *text;
  return must_have(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = format_list(format, arguments);
  va_end(arguments);
  return text;
}

void report_list(const char *format, va_list arguments) {
  char *message = format_list(format, arguments);
  fflush(stdout);
  flockfile(stderr);
  progress_erase();
  fputs("tenon: ", stderr);
  print_escaped(stderr, message, true);
  fputc('\n', stderr);
  funlockfile(stderr);
  free(message);
}

void report(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report_list(format, arguments);
  va_end(arguments);
}

int report_status(const tn_scope *s, tn_status status) {
  if (status == TN_OK) return EXIT_SUCCESS;
  progress_stop();
  report("%s", *tn_error_message(s) ? tn_error_message(s) : tn_status_name(status));
  return EXIT_FAILURE;
}

/* The bytes of the character that starts here, or 0 if it is a control character or not UTF-8. */
static size_t character_length(const unsigned char *at, size_t left) {
  if (*at < 0x80) return *at >= ' ' && *at != 0x7f;
  size_t length = *at > 0xf4 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc2 ? 2 : 0;
  if (length == 0 || length > left) return 0;
  /* The second byte rules out control characters, overlong forms, surrogates and all past U+10FFFF. */
  unsigned least = *at == 0xc2 || *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
  unsigned most = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
  for (size_t i = 1; i < length; i++, least = 0x80, most = 0xbf)
    if (at[i] < least || at[i] > most) return 0;
  return length;
}

/* With no file, only counts. */
size_t print_escaped(FILE *file, const char *text, bool keeps_lines) {
  size_t width = 0;
  for (const char *end = text + strlen(text); text < end;) {
    size_t length = keeps_lines && *text == '\n' ? 1 : character_length((const unsigned char *)text, end - text);
    if (file && length) fwrite(text, 1, length, file);
    if (file && !length) fprintf(file, "\\x%02x", (unsigned char)*text);
    width += length ? 1 : 4;
    text += length ? length : 1;
  }
  return width;
}

size_t printed_width(const char *text) { return print_escaped(NULL, text, false); }

void print_padded(const char *text, size_t width) {
  for (size_t written = print_escaped(stdout, text, false); written < width; written++) putchar(' ');
}

void print_json_bytes(tn_string string) {
  const unsigned char *bytes = (const unsigned char *)string.bytes;
  putchar('"');
  for (size_t at = 0; at < string.length;) {
    size_t length = character_length(bytes + at, string.length - at);
    if (bytes[at] == '"' || bytes[at] == '\\') putchar('\\');
    if (length) fwrite(bytes + at, 1, length, stdout);
    /* The controls from U+0080 to U+009F are one character of two bytes. */
    if (!length && bytes[at] == 0xc2 && at + 1 < string.length && (bytes[at + 1] & 0xc0) == 0x80) at++;
    if (!length) printf("\\u%04x", bytes[at]);
    at += length ? length : 1;
  }
  putchar('"');
}

void print_json_text(const char *text) { print_json_bytes((tn_string){strlen(text), text}); }

void print_type(tn_dtype dtype, tn_shape shape) {
  char text[24 * TN_MAX_RANK];
  printf("%s %s", dtype ? tn_dtype_name(dtype) : "unknown", tn_shape_format(shape, text, sizeof text));
}

uint64_t clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
