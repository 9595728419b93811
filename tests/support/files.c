/* Scratch files and commands. */
#include "tests/support/support.h"
#include <ftw.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static char *folder;
static void **blocks;
static size_t block_count;

static void *until_the_end(void *block) {
  void **grown = realloc(blocks, (block_count + 1) * sizeof *blocks);
  if (!grown || !block) abort();
  blocks = grown;
  return blocks[block_count++] = block;
}

static char *text_of(const char *format, va_list arguments) {
  char *text;
  return until_the_end(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

static TN_PRINTF(1) char *text(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *result = text_of(format, arguments);
  va_end(arguments);
  return result;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
  (void)info;
  (void)kind;
  (void)walk;
  return remove(path);
}

void free_test_files(void) {
  if (folder) nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  while (block_count) free(blocks[--block_count]);
  free(blocks);
  folder = NULL;
  blocks = NULL;
}

const char *scratch_path(const char *name) {
  if (!folder) folder = mkdtemp(text("%s/tenon-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
  cr_assert_not_null(folder, "cannot make a scratch folder");
  return text("%s/%s", folder, name);
}

void write_file(const char *path, const void *bytes, size_t length) {
  FILE *file = fopen(path, "wb");
  if (!file || (length && fwrite(bytes, 1, length, file) != length) || fclose(file))
    cr_assert_fail("cannot write %s", path);
}

tn_string read_file(const char *path) {
  char *bytes = NULL, piece[4096];
  size_t length = 0;
  FILE *file = fopen(path, "rb");
  cr_assert_not_null(file, "cannot read %s", path);
  FILE *copy = open_memstream(&bytes, &length);
  for (size_t count; (count = fread(piece, 1, sizeof piece, file));) fwrite(piece, 1, count, copy);
  fclose(file);
  fclose(copy);
  return (tn_string){length, until_the_end(bytes)};
}

command_result run_command(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *command = text_of(format, arguments), *out = scratch_path(".out"), *err = scratch_path(".err");
  va_end(arguments);
  int status = system(text("(%s\n) >'%s' 2>'%s' </dev/null", command, out, err));
  return (command_result){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out).bytes,
                          read_file(err).bytes};
}

void use_decimal_comma(void) {
  static const char source[] = "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
  write_file(scratch_path("comma.source"), source, strlen(source));
  run_command("localedef -c -i '%s' '%s'", scratch_path("comma.source"), scratch_path("comma"));
  setenv("LOCPATH", scratch_path(""), 1);
  cr_assert_not_null(setlocale(LC_NUMERIC, "comma"), "localedef, of the package locales, made no locale");
  cr_assert_str_eq(localeconv()->decimal_point, ",");
}
