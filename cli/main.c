/* The tenon command: finds the subcommand, and gives it its options and a scope. */
#include "commands.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

static const cli_command *const commands[] = {&run_command,    &call_command,    &bench_command, &prototype_command,
                                              &info_command,   &show_command,    &diff_command,  &check_command,
                                              &export_command, &convert_command, &serve_command};

static void print_overview(FILE *file) {
  fputs("Usage: tenon COMMAND [ARGUMENT]...\n\n"
        "Runs TensorFlow and ONNX models, with any C function as an op.\n\nCommands:\n",
        file);
  for (size_t i = 0; i < TN_COUNT_OF(commands); i++)
    fprintf(file, "  %-11s%s\n", commands[i]->name, commands[i]->summary);
  fprintf(file,
          "\n'tenon COMMAND --help' tells more, and 'tenon --version' the version.\n"
          "Exit status: 0 success, 1 the work failed, 2 wrong usage.\n\nExample:\n  %s\n",
          call_command.example);
}

static const cli_command *find_command(const char *name) {
  cli_nearest nearest = {.wrong = name};
  for (size_t i = 0; i < TN_COUNT_OF(commands); i++) {
    if (strcmp(commands[i]->name, name) == 0) return commands[i];
    nearest_offer(&nearest, commands[i]->name);
  }
  nearest_offer(&nearest, "--help");
  nearest_offer(&nearest, "--version");
  if (nearest.best)
    usage_error(NULL, "there is no command '%s'; did you mean '%s'?", name, nearest.best);
  else
    usage_error(NULL, "there is no command '%s'", name);
  return NULL;
}

static void log_warning(const char *message, void *user) {
  (void)user;
  report("warning: %s", message);
}

static int run_in_context(const cli_command *command, cli_words operands) {
  threads_bound((int)options.threads);
  tn_context_options settings = TN_CONTEXT_OPTIONS_INIT;
  settings.threads = (int)options.threads;
  settings.check_hosts = options.check_hosts || command == &check_command;
  settings.log = log_warning;
  settings.flags = TN_CONTEXT_MAPS_FILES;
  settings.max_bytes = (size_t)options.max_bytes;
  settings.max_nodes = (size_t)options.max_nodes;
  settings.max_rank = (int)options.max_rank;
  settings.max_nesting = (int)options.max_nesting;
  settings.max_call_depth = (int)options.max_call_depth;
  tn_context *context = tn_context_new(&settings);
  tn_scope *s = tn_scope_new(context);
  int exit_status = EXIT_FAILURE;
  if (s) {
    interrupts_cancel(s);
    if (options.deadline > 0) deadline_start(s, options.deadline);
    exit_status = command->run(s, operands);
    progress_stop();
    interrupts_cancel(NULL);
  } else {
    report("cannot start: out of memory or threads");
  }
  fflush(stdout); /* freeing runs the user's destructors */
  tn_scope_free(s);
  tn_context_free(context);
  return exit_status;
}

static int dispatch(int count, char **arguments) {
  if (count == 0) {
    print_overview(stderr);
    return EXIT_USAGE;
  }
  const char *name = arguments[0];
  if (strcmp(name, "--version") == 0) {
    printf("tenon %s\n", tn_version());
    return EXIT_SUCCESS;
  }
  bool wants_help = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
  if (wants_help && count == 1) {
    print_overview(stdout);
    return EXIT_SUCCESS;
  }
  const cli_command *command = find_command(arguments[wants_help]);
  if (!command) return EXIT_USAGE;

  cli_words operands = {0};
  cli_parsed parsed = wants_help ? CLI_HELP_WANTED : options_parse(command, count - 1, arguments + 1, &operands);
  int exit_status = parsed == CLI_MISUSED ? EXIT_USAGE : EXIT_SUCCESS;
  if (parsed == CLI_HELP_WANTED) options_print_help(command);
  if (parsed == CLI_PARSED) exit_status = run_in_context(command, operands);
  options_free(command, &operands);
  return exit_status;
}

int main(int count, char **arguments) {
  static char error_buffer[BUFSIZ];
  setvbuf(stderr, error_buffer, _IOLBF, sizeof error_buffer);
  signal(SIGXFSZ, SIG_IGN); /* a file past the size limit is then an error like a full disk */
  int exit_status = dispatch(count > 0 ? count - 1 : 0, arguments + 1);
  errno = 0;
  if (fflush(stdout) == 0 && !ferror(stdout)) return exit_status;
  report("cannot write to standard output%s%s", errno ? ": " : "", errno ? strerror(errno) : "");
  return EXIT_FAILURE;
}
