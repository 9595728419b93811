/* The command line. Each file declares its options in a table, which also gives their help. */
#ifndef TENON_CLI_OPTIONS_H
#define TENON_CLI_OPTIONS_H

#include <tenon/kit.h>
#include <tenon/tenon.h>

enum { EXIT_USAGE = 2 };

typedef struct cli_words {
  size_t count;
  const char **items;
} cli_words;

/* What an option takes, and so the type of its variable. A list gathers its values; of any other, the last counts. */
typedef enum cli_kind {
  CLI_FLAG,    /* bool */
  CLI_TEXT,    /* const char * */
  CLI_CHOICE,  /* const char *: one of the words in `value`, as in "fp32|int8" */
  CLI_LIST,    /* cli_words */
  CLI_PAIRS,   /* cli_words, each with a '=' after a name */
  CLI_INTEGER, /* int64_t, from `least` to `most` */
  CLI_NUMBER   /* double, not negative */
} cli_kind;

/* A table ends with a row of zeros. A variable keeps its value if the option is not given. */
typedef struct cli_option {
  const char *name;  /* "--save" */
  const char *value; /* "DIR"; NULL for a flag */
  cli_kind kind;
  void *variable;
  const char *help;
  const char *implied; /* if not NULL, the value may be left out, and is given only after '=' */
  int64_t least, most; /* a `most` of 0 means no limit */
} cli_option;

typedef struct cli_command {
  const char *name;
  const char *operands; /* "MODEL OUT" */
  size_t least_operands, most_operands;
  const char *summary; /* one line */
  const char *details; /* may be NULL */
  const char *example;
  const cli_option *tables[16];
  /* Returns the exit status, having reported any failure. The scope lasts until it returns. */
  int (*run)(tn_scope *s, cli_words operands);
} cli_command;

/* The options that docs/command.md lists. One that only a single file reads may have a variable in that file. */
typedef struct cli_options {
  const char *signature, *save;
  cli_words inputs, input_sources, outputs, targets, binds, binding_files, plugins, inits;
  int64_t threads, repeat; /* `repeat` is 0 unless given */
  bool check_hosts;

  const char *record, *replay, *check_numerics, *watch, *stream;
  bool as_planned, require_engines;

  bool json, dot;
  double tolerance;
  const char *to, *precision;
  cli_words calibrations;
  int64_t port;

  double deadline; /* this and the limits are 0 unless given */
  int64_t max_bytes, max_nodes, max_rank, max_nesting, max_call_depth;
} cli_options;

extern cli_options options;

typedef enum cli_parsed { CLI_PARSED, CLI_HELP_WANTED, CLI_MISUSED } cli_parsed;

/* Reads the arguments after the subcommand's name. Reports misuse. */
cli_parsed options_parse(const cli_command *command, int count, char **arguments, cli_words *operands);
void options_free(const cli_command *command, cli_words *operands);
void options_print_help(const cli_command *command);

/* The option that sets the limit which a message of the library names, as in "(max_bytes)"; or NULL. */
const char *option_for_limit(const char *message);

/* Reports wrong usage, with where to find help, and returns EXIT_USAGE. `command` may be NULL. */
int usage_error(const cli_command *command, const char *format, ...) TN_PRINTF(2);

/* Finds the name nearest to a mistyped one. Start with {.wrong = name}; `best` stays NULL if none is near. */
typedef struct cli_nearest {
  const char *wrong, *best;
  size_t distance;
} cli_nearest;

void nearest_offer(cli_nearest *nearest, const char *name);

#endif
