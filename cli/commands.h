/* The subcommands, and what they share. */
#ifndef TENON_CLI_COMMANDS_H
#define TENON_CLI_COMMANDS_H

#include "options.h"
#include "process.h"
#include "terminal.h"
#include <stdlib.h>

extern const cli_command run_command, call_command, bench_command, info_command, show_command, diff_command,
    check_command, prototype_command, export_command, convert_command, serve_command;

/* The status of a call that has returned NULL; never TN_OK. */
static inline tn_status failure(const tn_scope *s) {
  tn_status code = tn_error_code(s);
  return code != TN_OK ? code : TN_INVALID_ARGUMENT;
}

/* Puts "KIND 'NAME': " in front of the scope's message. */
static inline tn_status fail_within(tn_scope *s, const char *kind, const char *name) {
  tn_fail(s, failure(s), "%s '%s': %s", kind, name, tn_error_message(s));
  return failure(s);
}

/* values.c */

/* Reads a VALUE: an NPY or CSV file, @FILE or a literal. Text takes its type from `spec`, which may be NULL. */
tn_tensor *value_read(tn_scope *s, const char *value, const tn_tensor *spec);

/* VALUE_OTHER_FILE is a path such as /dev/stdin, whose first bytes tell NPY from CSV. */
typedef enum value_kind { VALUE_LITERAL, VALUE_NPY, VALUE_CSV, VALUE_BYTES, VALUE_OTHER_FILE } value_kind;
value_kind value_kind_of(const char *value);

/* A file's bytes as a batch of one, of the rank that `spec` has. Passes a NULL on. */
tn_tensor *bytes_as_batch(tn_scope *s, tn_tensor *bytes, const tn_tensor *spec);

/* The file that a tensor has in a folder of --save or --inputs; the caller frees it. */
char *saved_path(const char *folder, const char *name);

/* Fails if two of these "inputs" or "outputs" have one such file. */
tn_status check_saved_names(tn_scope *s, const char *folder, const char *kind, tn_names names);

/* Fails if --save would write two of these names to one file. */
tn_status outputs_check_names(tn_scope *s, tn_names names);

/* Prints one tensor for each name, and applies --save and --expect. */
tn_status outputs_deliver(tn_scope *s, tn_names names, tn_tensor *const *tensors);

/* Makes a folder and those above it, as far as they are missing. */
tn_status make_folders(tn_scope *s, const char *path);

/* check.c */

extern const cli_option expect_options[], tolerance_options[];
bool outputs_are_expected(void);

/* With --expect: stores how each output differs; and prints that, failing if any is beyond the tolerance. */
tn_status outputs_compare(tn_scope *s, tn_names names, tn_tensor *const *tensors, const tn_difference **differences);
tn_status outputs_judge(tn_scope *s, tn_names names, const tn_difference *const *differences);

/* header.c */

/* --header, -I and -D. */
extern const cli_option header_options[];

/* A prototype with the header's names resolved, which the caller frees; NULL if it disagrees with the header. Without
 * --header, a copy. A function that the header lacks gets a warning, unless it `must_be_declared`. */
char *header_apply(tn_scope *s, const char *prototype, bool must_be_declared);

/* hosts.c */

/* --init, --check-hosts and --threads; and --bind, --bindings and --plugin. */
extern const cli_option host_options[], binding_options[];

/* As tn_host_open, with --header and the callbacks of --callback, and a crash in the library's constructors reported.
 */
tn_host *host_open(tn_scope *s, const char *library, const char *prototype);

/* Once all hosts are open: fails for a --callback that none of them took. */
tn_status hosts_check_callbacks(tn_scope *s);

/* Calls the --init functions and loads the plugins. */
tn_status hosts_start(tn_scope *s);

/* Opens the hosts of --bindings and then of --bind, and gives each to `bind`. */
typedef tn_status (*host_binder)(tn_scope *s, void *user, const char *target, const tn_host *host);
tn_status hosts_open(tn_scope *s, host_binder bind, void *user);

#endif
