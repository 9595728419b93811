#include "terminal.h"

#include "options.h"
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
  const char *option = status == TN_LIMIT_EXCEEDED ? option_for_limit(tn_error_message(s)) : NULL;
  if (option) fprintf(stderr, "%s sets that limit.\n", option);
  return EXIT_FAILURE;
}

/* Returns the number of characters. With no file, only counts. */
static size_t write_escaped(FILE *file, tn_escaping escaping, tn_string text) {
  size_t width = 0;
  while (text.length) {
    char piece[256];
    size_t length = tn_escape(escaping, &text, piece, sizeof piece);
    if (file) fwrite(piece, 1, length, file);
    for (size_t i = 0; i < length; i++) width += starts_character(piece[i]);
  }
  return width;
}

size_t print_escaped(FILE *file, const char *text, bool keeps_lines) {
  for (size_t width = 0;; text++, width++) {
    const char *end = keeps_lines ? strstr(text, "\n  ") : NULL;
    size_t length = end ? (size_t)(end - text) : strlen(text);
    width += write_escaped(file, TN_ESCAPE_TERMINAL, (tn_string){length, text});
    text += length;
    if (!*text) return width;
    if (file) fputc('\n', file);
  }
}

size_t printed_width(const char *text) { return print_escaped(NULL, text, false); }

void print_padded(const char *text, size_t width) {
  for (size_t written = print_escaped(stdout, text, false); written < width; written++) putchar(' ');
}

void print_json_bytes(tn_string string) {
  putchar('"');
  write_escaped(stdout, TN_ESCAPE_JSON, string);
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
