#include "options.h"

#include "terminal.h"
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

cli_options options = {.threads = 1};

enum { LONGEST_NAME = 40, MOST_OPTIONS = 128 };

/* Each level takes some of the stack. */
enum { MOST_DEPTH = 1000 };

/* Every command has these. */
static const cli_option limit_options[] = {
    {"--deadline", "SECONDS", CLI_NUMBER, &options.deadline, .help = "fail if the command takes longer"},
    {"--max-bytes", "BYTES", CLI_INTEGER, &options.max_bytes, .help = "of one tensor or file (4 GiB)", .least = 1},
    {"--max-nodes", "N", CLI_INTEGER, &options.max_nodes, .help = "of a graph, with its calls inlined (1000000)",
     .least = 1, .most = INT32_MAX},
    {"--max-rank", "N", CLI_INTEGER, &options.max_rank, .help = "of a tensor", .least = 1, .most = TN_MAX_RANK},
    {"--max-nesting", "N", CLI_INTEGER, &options.max_nesting,
     .help = "of bodies in a graph, and messages in a file (48)", .least = 1, .most = MOST_DEPTH},
    {"--max-call-depth", "N", CLI_INTEGER, &options.max_call_depth, .help = "of functions that call back in (64)",
     .least = 1, .most = MOST_DEPTH},
    {0}};

/* All the options of a command, in the order of its tables. */
typedef struct option_set {
  size_t count;
  const cli_option *items[MOST_OPTIONS];
} option_set;

static option_set options_of(const cli_command *command) {
  option_set set = {0};
  for (size_t i = 0; i < TN_COUNT_OF(command->tables) && command->tables[i]; i++)
    for (const cli_option *option = command->tables[i]; option->name && set.count < MOST_OPTIONS; option++)
      set.items[set.count++] = option;
  for (const cli_option *option = limit_options; option->name && set.count < MOST_OPTIONS; option++)
    set.items[set.count++] = option;
  return set;
}

int usage_error(const cli_command *command, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report_list(format, arguments);
  va_end(arguments);
  fprintf(stderr, "See 'tenon %s%s--help'.\n", command ? command->name : "", command ? " " : "");
  return EXIT_USAGE;
}

void nearest_offer(cli_nearest *nearest, const char *name) {
  const char *a = nearest->wrong + strspn(nearest->wrong, "-"), *b = name + strspn(name, "-");
  size_t a_length = strlen(a), b_length = strlen(b), edits[LONGEST_NAME + 1][LONGEST_NAME + 1];
  if (a_length == 0 || a_length > LONGEST_NAME || b_length > LONGEST_NAME) return;
  for (size_t i = 0; i <= a_length; i++)
    for (size_t j = 0; j <= b_length; j++) {
      size_t least = i && j ? edits[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != b[j - 1]) : i + j;
      if (i && edits[i - 1][j] < least) least = edits[i - 1][j] + 1;
      if (j && edits[i][j - 1] < least) least = edits[i][j - 1] + 1;
      bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      edits[i][j] = is_swap && edits[i - 2][j - 2] < least ? edits[i - 2][j - 2] + 1 : least;
    }
  size_t distance = edits[a_length][b_length];
  bool is_near = distance <= (a_length + 1) / 3 || strncmp(a, b, a_length) == 0;
  if (is_near && (!nearest->best || distance < nearest->distance))
    *nearest = (cli_nearest){nearest->wrong, name, distance};
}

static void append(cli_words *words, const char *word) {
  words->items = must_have(realloc(words->items, (words->count + 1) * sizeof *words->items));
  words->items[words->count++] = word;
}

static bool is_one_of(const char *value, const char *choices) {
  for (size_t length;; choices += length + 1) {
    length = strcspn(choices, "|");
    if (strlen(value) == length && strncmp(value, choices, length) == 0) return true;
    if (!choices[length]) return false;
  }
}

static int set_integer(const cli_command *command, const cli_option *option, const char *value) {
  char *end;
  errno = 0;
  long long integer = strtoll(value, &end, 10), least = option->least, most = option->most;
  *(int64_t *)option->variable = integer;
  if (end > value && !*end && !errno && integer >= least && (!most || integer <= most)) return 0;
  if (!most) return usage_error(command, "%s takes a whole number from %lld up, not '%s'", option->name, least, value);
  return usage_error(command, "%s takes a whole number from %lld to %lld, not '%s'", option->name, least, most, value);
}

/* Returns 0 or EXIT_USAGE. */
static int set_value(const cli_command *command, const cli_option *option, const char *value) {
  char *end;
  if (!*value || (option->kind == CLI_CHOICE && !is_one_of(value, option->value)) ||
      (option->kind == CLI_PAIRS && (*value == '=' || !strchr(value, '='))))
    return usage_error(command, "%s takes %s, not '%s'", option->name, option->value, value);
  switch (option->kind) {
  case CLI_LIST:
  case CLI_PAIRS: append(option->variable, value); return 0;
  case CLI_INTEGER: return set_integer(command, option, value);
  case CLI_NUMBER:
    if ((*(double *)option->variable = strtod(value, &end)) >= 0 && !*end) return 0;
    return usage_error(command, "%s takes a number that is not negative, not '%s'", option->name, value);
  default: *(const char **)option->variable = value; return 0;
  }
}

static bool is_list(const cli_option *option) { return option->kind == CLI_LIST || option->kind == CLI_PAIRS; }

static int unknown_option(const cli_command *command, const option_set *set, const char *argument) {
  char name[2 * LONGEST_NAME];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
  cli_nearest nearest = {.wrong = name};
  for (size_t i = 0; i < set->count; i++) nearest_offer(&nearest, set->items[i]->name);
  nearest_offer(&nearest, "--help");
  if (!nearest.best) return usage_error(command, "'%s' has no option '%s'", command->name, name);
  return usage_error(command, "'%s' has no option '%s'; did you mean '%s'?", command->name, name, nearest.best);
}

/* Reads the option at `*next`, and moves on past it and its value. The arguments end with NULL. */
static int read_option(const cli_command *command, const option_set *set, char ***next) {
  const char *argument = *(*next)++;
  bool is_joined = argument[1] != '-' && isupper((unsigned char)argument[1]) && argument[2]; /* as in -I/usr/include */
  size_t length = is_joined ? 2 : strcspn(argument, "="), index = 0;
  while (index < set->count &&
         (strncmp(set->items[index]->name, argument, length) != 0 || set->items[index]->name[length]))
    index++;
  if (index == set->count) return unknown_option(command, set, argument);
  const cli_option *option = set->items[index];
  const char *value = argument[length] ? argument + length + !is_joined : option->implied;
  if (option->kind == CLI_FLAG) {
    *(bool *)option->variable = true;
    return value ? usage_error(command, "%s takes no value", option->name) : 0;
  }
  if (!value && **next && strncmp(**next, "--", 2) != 0) value = *(*next)++;
  return value ? set_value(command, option, value) : usage_error(command, "%s needs %s", option->name, option->value);
}

/* A negative number is an operand. */
static bool is_option(const char *argument) {
  if (argument[0] != '-') return false;
  if (strncasecmp(argument + 1, "inf", 3) == 0 || strcasecmp(argument + 1, "nan") == 0) return false;
  return argument[1] == '-' || isalpha((unsigned char)argument[1]);
}

cli_parsed options_parse(const cli_command *command, int count, char **arguments, cli_words *operands) {
  for (int i = 0; i < count && strcmp(arguments[i], "--") != 0; i++)
    if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0) return CLI_HELP_WANTED;
  option_set set = options_of(command);
  bool has_options = true;
  while (*arguments) {
    if (has_options && strcmp(*arguments, "--") == 0) {
      has_options = false;
      arguments++;
    } else if (!has_options || !is_option(*arguments)) {
      append(operands, *arguments++);
    } else if (read_option(command, &set, &arguments) != 0) {
      return CLI_MISUSED;
    }
  }
  if (operands->count < command->least_operands)
    usage_error(command, "'%s' needs %s, as in:\n  %s", command->name, command->operands, command->example);
  else if (operands->count > command->most_operands)
    usage_error(command, "'%s' is one argument too many for '%s'; put a value that has spaces in quotes",
                operands->items[command->most_operands], command->name);
  else
    return CLI_PARSED;
  return CLI_MISUSED;
}

void options_free(const cli_command *command, cli_words *operands) {
  option_set set = options_of(command);
  for (size_t i = 0; i < set.count; i++)
    if (is_list(set.items[i])) free(((cli_words *)set.items[i]->variable)->items);
  free(operands->items);
}

const char *option_for_limit(const char *message) {
  for (const cli_option *option = limit_options; option->name; option++) {
    char field[LONGEST_NAME];
    snprintf(field, sizeof field, "(%s", option->name + strlen("--"));
    for (char *dash; (dash = strchr(field, '-'));) *dash = '_';
    if (strstr(message, field)) return option->name;
  }
  return NULL;
}

void options_print_help(const cli_command *command) {
  enum { HELP_COLUMN = 30 };
  option_set set = options_of(command);
  printf("Usage: tenon %s%s%s [OPTION]...\n\n%s\n", command->name, *command->operands ? " " : "", command->operands,
         command->summary);
  if (command->details) printf("\n%s\n", command->details);
  printf("\nOptions:\n");
  for (size_t i = 0; i < set.count; i++) {
    const cli_option *option = set.items[i];
    int width = printf("  %s", option->name);
    if (option->value) width += printf(option->implied ? "[=%s]" : " %s", option->value);
    if (width + 2 > HELP_COLUMN) {
      putchar('\n');
      width = 0;
    }
    printf("%*s%s%s\n", HELP_COLUMN - width, "", option->help, is_list(option) ? " (may be repeated)" : "");
  }
  printf("%-*sprint this\n\nExample:\n  %s\n", HELP_COLUMN, "  --help", command->example);
}
