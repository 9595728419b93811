/* What the command prints. Text from a file never reaches a terminal as control characters. */
#ifndef TENON_CLI_TERMINAL_H
#define TENON_CLI_TERMINAL_H

#include <stdarg.h>
#include <stdio.h>
#include <tenon/tenon.h>

/* Prints "tenon: MESSAGE" on standard error, as print_escaped does with `keeps_lines`. Safe from any thread. */
void report(const char *format, ...) TN_PRINTF(1);
void report_list(const char *format, va_list arguments);

/* Reports the scope's error unless `status` is TN_OK, and returns the exit status. */
int report_status(const tn_scope *s, tn_status status);

/* Returns `block`; ends the process if the command's own allocation failed. */
void *must_have(void *block) __attribute__((returns_nonnull));

/* As printf, into a block that the caller frees. */
char *format_text(const char *format, ...) TN_PRINTF(1) __attribute__((returns_nonnull));

/* Whether a byte of UTF-8 is the first of its character. */
static inline bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

/* Writes text with \xNN for control characters and bytes that are not UTF-8; returns the characters written.
 * `keeps_lines` spares a line end before an indented line, as messages have them; any other has come from a name. */
size_t print_escaped(FILE *file, const char *text, bool keeps_lines);

/* The same for one line on standard output, with spaces after it up to `width`. */
void print_padded(const char *text, size_t width);

/* The characters that print_padded needs for a text. */
size_t printed_width(const char *text);

/* Writes any bytes to standard output as a JSON string; a byte that is not UTF-8 is taken as Latin-1. */
void print_json_bytes(tn_string string);
void print_json_text(const char *text);

/* Writes a type and a shape to standard output, as "float32 [2, ?]". */
void print_type(tn_dtype dtype, tn_shape shape);

/* Shows a line on standard error, if that is a terminal, once the work has lasted half a second. `total` is 0 if the
 * steps cannot be counted. Stop it before printing results; stopping twice does no harm. */
void progress_start(const char *what, uint64_t total);
void progress_set(uint64_t done);
void progress_stop(void);

/* Takes the line off the screen until it is next drawn. The caller holds the lock of standard error. */
void progress_erase(void);

/* Nanoseconds on a clock that never goes back. */
uint64_t clock_now(void);

#endif
