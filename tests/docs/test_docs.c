/* The manual cannot drift: its C is quoted from sources that are built, and its commands are run. */
#include "tests/support/support.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TENON_SUITE(docs);

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static size_t trimmed_length(const char *line) {
  size_t length = strcspn(line, "\n");
  while (length > 0 && line[length - 1] == ' ') length--;
  return length;
}

static bool same_line(const char *a, const char *b) {
  return trimmed_length(a) == trimmed_length(b) && strncmp(a, b, trimmed_length(a)) == 0;
}

/* In `expected`, a line of "..." stands for any lines. */
static bool output_matches(const char *got, const char *expected) {
  for (; *expected; expected = next_line(expected), got = next_line(got)) {
    if (same_line(expected, "...")) {
      while (*got && !output_matches(got, next_line(expected))) got = next_line(got);
      return output_matches(got, next_line(expected));
    }
    if (!*got || !same_line(got, expected)) return false;
  }
  return !*got;
}

/* Indentation does not count, so that a page may quote from inside a function. */
static bool quotes(const char *source, const char *block) {
  for (; *source; source = next_line(source)) {
    const char *a = source, *b = block;
    while (*a && *b && same_line(a + strspn(a, " "), b + strspn(b, " "))) {
      a = next_line(a);
      b = next_line(b);
    }
    if (!*b) return true;
  }
  return false;
}

/* Moves `*page` past the next block in that language, and returns its text for the caller to free; or NULL. */
static char *next_block(const char **page, const char *language) {
  for (const char *line = *page; *line; line = next_line(line)) {
    if (!starts_with(line, "```")) continue;
    const char *start = next_line(line), *end = start;
    while (*end && !starts_with(end, "```")) end = next_line(end);
    *page = next_line(end);
    if (same_line(line + 3, language)) return strndup(start, (size_t)(end - start));
    line = end;
  }
  return NULL;
}

static glob_t find(const char *pattern) {
  glob_t found;
  cr_assert_eq(glob(pattern, GLOB_BRACE, NULL, &found), 0, "nothing matches %s", pattern);
  return found;
}

static glob_t find_pages(void) { return find("{README.md,docs/*.md,docs/*/*.md}"); }

/* A folder that stands for the project's root, in which commands may write. */
static const char *make_playground(const char *name) {
  const char *folder = scratch_path(name);
  command_result made = run_command("mkdir '%s' && ln -s \"$PWD/examples\" \"$PWD/tests\" \"$PWD/include\" '%s' && "
                                    "ln -s \"$(realpath " BUILD_DIR ")\" '%s/build'",
                                    folder, folder, folder);
  cr_assert_eq(made.status, 0, "%s", made.err);
  return folder;
}

static void check_command(const char *page, const char *folder, const char *command, const char *expected) {
  const char *script = scratch_path("command.sh");
  write_file(script, command, strlen(command));
  command_result result = run_command("cd '%s' && PATH=\"$PWD/build:$PATH\" sh '%s' 2>&1 </dev/null", folder, script);
  cr_expect(result.status <= 2 && output_matches(result.out, expected), "%s: $ %sexits with %d and prints:\n%s", page,
            command, result.status, result.out);
}

static size_t check_session(const char *page, const char *folder, const char *block) {
  size_t count = 0;
  cr_expect(starts_with(block, "$ "), "%s: a console block must start with '$ '", page);
  for (const char *line = block; starts_with(line, "$ "); count++) {
    const char *output = next_line(line);
    while (*output && output[-2] == '\\') output = next_line(output);
    const char *end = output;
    while (*end && !starts_with(end, "$ ")) end = next_line(end);
    char *command = strndup(line + 2, (size_t)(output - line - 2)), *expected = strndup(output, (size_t)(end - output));
    check_command(page, folder, command, expected);
    free(command);
    free(expected);
    line = end;
  }
  return count;
}

Test(docs, the_comparisons_can_fail) {
  cr_assert(output_matches("a\nb\nc\nb\nd\n", "a\n...\nb\nd\n"));
  cr_assert(output_matches("a\n", "a\n...\n"));
  cr_assert_not(output_matches("a\nb\n", "a\n"));
  cr_assert_not(output_matches("a\n", "a\nb\n"));
  cr_assert_not(output_matches("a\nb\n", "...\nc\n"));
  cr_assert(quotes("f() {\n  a;\n  b;\n}\n", "a;\nb;\n"));
  cr_assert_not(quotes("a;\nc;\nb;\n", "a;\nb;\n"));
  cr_assert_not(quotes("a = 1;\n", "a\n"));
}

Test(docs, console_blocks_show_what_the_commands_print) {
  glob_t pages = find_pages();
  size_t commands = 0;
  for (size_t i = 0; i < pages.gl_pathc; i++) {
    char name[32];
    snprintf(name, sizeof name, "page%zu", i);
    const char *folder = make_playground(name), *page = read_file(pages.gl_pathv[i]).bytes;
    for (char *block; (block = next_block(&page, "console")); free(block))
      commands += check_session(pages.gl_pathv[i], folder, block);
  }
  cr_assert_gt(commands, 0);
  globfree(&pages);
}

Test(docs, c_blocks_are_quoted_from_sources) {
  glob_t pages = find_pages(), files = find("{examples,tests,bench,include,ops,callbacks}/{,*/,*/*/}*.{c,h}");
  const char **sources = calloc(files.gl_pathc, sizeof *sources);
  for (size_t i = 0; i < files.gl_pathc; i++) sources[i] = read_file(files.gl_pathv[i]).bytes;
  size_t blocks = 0;
  for (size_t i = 0; i < pages.gl_pathc; i++) {
    const char *page = read_file(pages.gl_pathv[i]).bytes;
    for (char *block; (block = next_block(&page, "c")); free(block), blocks++) {
      size_t source = 0;
      while (source < files.gl_pathc && !quotes(sources[source], block)) source++;
      cr_expect_lt(source, files.gl_pathc, "%s: no source file holds\n%s", pages.gl_pathv[i], block);
    }
  }
  free(sources);
  globfree(&files);
  globfree(&pages);
  cr_assert_gt(blocks, 0);
}

Test(docs, links_lead_to_files) {
  glob_t pages = find_pages();
  for (size_t i = 0; i < pages.gl_pathc; i++) {
    const char *page = pages.gl_pathv[i], *slash = strrchr(page, '/');
    for (const char *link = read_file(page).bytes; (link = strstr(link, "](")); link += 2) {
      int length = (int)strcspn(link + 2, ")#: \n");
      if (!memchr(link + 2, '.', (size_t)length) || !strchr(")#", link[2 + length])) continue;
      char path[PATH_MAX];
      snprintf(path, sizeof path, "%.*s%.*s", slash ? (int)(slash + 1 - page) : 0, page, length, link + 2);
      cr_expect_eq(access(path, F_OK), 0, "%s links to %s, which is not there", page, path);
    }
  }
  globfree(&pages);
}

Test(docs, examples_print_their_out_files) {
  glob_t examples = find("examples/*.c");
  const char *folder = make_playground("root");
  for (size_t i = 0; i < examples.gl_pathc; i++) {
    const char *source = examples.gl_pathv[i];
    int stem = (int)strlen(source) - 2;
    char expected[PATH_MAX];
    snprintf(expected, sizeof expected, "%.*s.out", stem, source);
    command_result result = run_command("cd '%s' && build/%.*s </dev/null", folder, stem, source);
    cr_expect(result.status == 0 && output_matches(result.out, read_file(expected).bytes),
              "%s exits with %d and prints:\n%s%s", source, result.status, result.out, result.err);
  }
  globfree(&examples);
}

Test(docs, the_demo_hears_every_key) {
  command_result result = run_command(BUILD_DIR "/examples/demo/demo examples/demo/dial.pb '123A456B789C*0#D0011'");
  cr_assert_eq(result.status, 0, "%s", result.err);
  cr_assert(strstr(result.out, "\nHeard:   123A456B789C*0#D0011\n"), "%s", result.out);
  cr_assert(strstr(result.out, "PyFuncStateless") && strstr(result.out, "Softmax"), "%s", result.out);
}

#define CHECK_ONLY "-fsyntax-only -Iinclude -Wall -Wextra -pedantic -Werror"

Test(docs, each_header_compiles_alone_as_c11) {
  command_result result = run_command("${CC:-cc} -std=c11 " CHECK_ONLY " -x c include/tenon/*.h");
  cr_assert_eq(result.status, 0, "%s", result.err);
}

Test(docs, each_header_and_the_first_page_compile_as_cpp) {
  command_result result = run_command("${CXX:-c++} -std=c++11 " CHECK_ONLY " -Wno-unused-parameter -x c++ "
                                      "include/tenon/*.h examples/first_page.c");
  cr_assert_eq(result.status, 0, "%s", result.err);
}
