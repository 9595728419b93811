/* The user's code: --init, --plugin and bindings. */
#include "commands.h"

#include <string.h>

enum { MOST_THREADS = 256 };

const cli_option host_options[] = {
    {"--init", "LIBRARY:PROTOTYPE", CLI_LIST, &options.inits, .help = "first call a function that has no inputs"},
    {"--check-hosts", NULL, CLI_FLAG, &options.check_hosts, .help = "fail if a host function breaks its prototype"},
    {"--threads", "N", CLI_INTEGER, &options.threads, .help = "use up to N threads (1)", .least = 1,
     .most = MOST_THREADS},
    {0}};

const cli_option binding_options[] = {
    {"--bind", "TARGET=LIBRARY:PROTOTYPE", CLI_PAIRS, &options.binds, .help = "run a C function in place of nodes"},
    {"--bindings", "FILE", CLI_LIST, &options.binding_files, .help = "read bindings, one to a line"},
    {"--plugin", "LIBRARY", CLI_LIST, &options.plugins, .help = "load a library that adds ops"},
    {0}};

/* A copy of the text before `end`, without the spaces around it. */
static char *trimmed(const char *start, const char *end) {
  while (start < end && strchr(" \t\r", *start)) start++;
  while (start < end && strchr(" \t\r", end[-1])) end--;
  return must_have(strndup(start, (size_t)(end - start)));
}

tn_host *host_open(tn_scope *s, const char *library, const char *prototype) {
  crash_blame("loading the library", library);
  tn_host *host = tn_host_open(s, library, prototype);
  crash_blame_nothing();
  return host;
}

/* Opens LIBRARY:PROTOTYPE. */
static tn_host *open_written(tn_scope *s, const char *written) {
  const char *colon = strchr(written, ':');
  if (!colon) {
    tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is not LIBRARY:PROTOTYPE, as in 'libm.so.6:float erff(float x)'", written);
    return NULL;
  }
  char *library = trimmed(written, colon), *prototype = trimmed(colon + 1, colon + strlen(colon));
  tn_host *host = host_open(s, library, prototype);
  free(library);
  free(prototype);
  return host;
}

static tn_status call_init(tn_scope *s, const char *written) {
  tn_host *host = open_written(s, written);
  if (!host) return failure(s);
  tn_list inputs = tn_host_inputs(host);
  if (inputs.count > 0)
    return tn_fail(s, TN_INVALID_ARGUMENT,
                   "'%s' has the input '%s'; give it a value in the prototype, as in 'int x = 0'", tn_host_name(host),
                   tn_tensor_name(inputs.items[0]));
  crash_blame("host function", tn_host_name(host));
  tn_status status = tn_host_call(s, host, TN_NO_TENSORS, TN_NO_ATTRS, 0, NULL);
  crash_blame_nothing();
  return status;
}

tn_status hosts_start(tn_scope *s) {
  for (size_t i = 0; i < options.inits.count; i++)
    if (call_init(s, options.inits.items[i]) != TN_OK) return tn_fail(s, failure(s), "--init: %s", tn_error_message(s));
  for (size_t i = 0; i < options.plugins.count; i++) {
    crash_blame("the plugin", options.plugins.items[i]);
    tn_status status = tn_plugin_load(s, options.plugins.items[i]);
    crash_blame_nothing();
    TN_TRY(status);
  }
  return TN_OK;
}

static tn_status apply_binding(tn_scope *s, tn_model *model, const char *binding) {
  const char *equals = strchr(binding, '=');
  if (!equals || !strchr(equals, ':'))
    return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is not TARGET=LIBRARY:PROTOTYPE, as in %s", binding,
                   "'PyFunc=libm.so.6:float erff(float x)'");
  char *target = trimmed(binding, equals);
  tn_host *host = open_written(s, equals + 1);
  tn_status status = host ? tn_model_bind(s, model, target, host) : fail_within(s, "the binding of", target);
  free(target);
  return status;
}

/* Where a line's comment starts, or else its end. A '#' in a prototype's quotes starts none. */
static const char *end_of_binding(const char *line) {
  char quote = 0;
  for (; *line && *line != '\n' && (quote || *line != '#'); line++) {
    if (quote && *line == '\\' && line[1] && line[1] != '\n')
      line++;
    else if (*line == quote)
      quote = 0;
    else if (!quote && (*line == '"' || *line == '\''))
      quote = *line;
  }
  return line;
}

static tn_status bind_from_file(tn_scope *s, tn_model *model, const char *path) {
  const tn_string *file = tn_tensor_data(tn_text_load(s, path));
  if (!file) return failure(s);
  const char *line = file->bytes;
  for (size_t number = 1; *line; number++) {
    char *binding = trimmed(line, end_of_binding(line));
    tn_status status = *binding ? apply_binding(s, model, binding) : TN_OK;
    free(binding);
    if (status != TN_OK) return tn_fail(s, status, "'%s': line %zu: %s", path, number, tn_error_message(s));
    line += strcspn(line, "\n");
    line += *line == '\n';
  }
  return TN_OK;
}

tn_status hosts_bind(tn_scope *s, tn_model *model) {
  for (size_t i = 0; i < options.binding_files.count; i++)
    TN_TRY(bind_from_file(s, model, options.binding_files.items[i]));
  for (size_t i = 0; i < options.binds.count; i++) TN_TRY(apply_binding(s, model, options.binds.items[i]));
  return TN_OK;
}
