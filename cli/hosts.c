/* The user's code: --init, --plugin, --callback and bindings. */
#include "commands.h"

#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 256 };

static cli_words callbacks;

const cli_option host_options[] = {
    {"--callback", "NAME=LIBRARY:PROTOTYPE|MODEL", CLI_PAIRS, &callbacks, .help = "what C calls through a pointer"},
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

static tn_host *open_written(tn_scope *s, const char *written);

enum { MOST_CALLBACKS = 127 };
static enum { UNUSED, BEING_OPENED, USED } callback_states[MOST_CALLBACKS];

static tn_status open_callback(tn_scope *s, const char *written, tn_host_callback *callback) {
  if (strchr(written, ':') && access(written, F_OK) != 0) {
    callback->host = open_written(s, written);
  } else {
    TN_TRY(tn_packs_on_demand(s));
    tn_model *model = tn_model_load(s, written);
    callback->graph = model ? tn_model_signature(s, model, NULL) : NULL;
  }
  return callback->host || callback->graph ? TN_OK : failure(s);
}

/* A callback may have one of the same name itself, as in a double integral: that takes the next --callback. */
static tn_status find_callback(tn_scope *s, const char *function, tn_host_callback *callback) {
  size_t length = strlen(callback->name);
  for (size_t i = 0; i < callbacks.count; i++) {
    const char *pair = callbacks.items[i];
    if (callback_states[i] == BEING_OPENED || strncmp(pair, callback->name, length) != 0 || pair[length] != '=')
      continue;
    callback_states[i] = BEING_OPENED;
    tn_status status = open_callback(s, pair + length + 1, callback);
    callback_states[i] = USED;
    return status == TN_OK ? TN_OK : fail_within(s, "the callback", callback->name);
  }
  return tn_fail(s, TN_INVALID_ARGUMENT,
                 "%s has the callback '%s'; give it with --callback %s=LIBRARY:PROTOTYPE or --callback %s=MODEL",
                 function, callback->name, callback->name, callback->name);
}

tn_status hosts_check_callbacks(tn_scope *s) {
  for (size_t i = 0; i < callbacks.count; i++)
    if (callback_states[i] == UNUSED)
      return tn_fail(s, TN_NOT_FOUND, "--callback: no function has a callback '%.*s' that is still to be given",
                     (int)strcspn(callbacks.items[i], "="), callbacks.items[i]);
  return TN_OK;
}

static tn_host *open_resolved(tn_scope *s, const char *library, const char *prototype) {
  const tn_host *declared = tn_host_declare(s, prototype);
  if (!declared) return NULL;
  tn_names names = tn_host_callbacks(declared);
  tn_host_callback *given = must_have(calloc(names.count + 1, sizeof *given));
  tn_status status = TN_OK;
  for (size_t i = 0; i < names.count && status == TN_OK; i++) {
    given[i].name = names.items[i];
    status = find_callback(s, tn_host_name(declared), &given[i]);
  }
  tn_host_def def = TN_HOST_DEF_INIT;
  def.library = library;
  def.prototype = prototype;
  def.callback_count = names.count;
  def.callbacks = given;
  crash_blame("loading the library", library);
  tn_host *host = status == TN_OK ? tn_host_define(s, &def) : NULL;
  crash_blame_nothing();
  free(given);
  return host;
}

static tn_host *open_checked(tn_scope *s, const char *library, const char *prototype, bool must_be_declared) {
  char *resolved = header_apply(s, prototype, must_be_declared);
  tn_host *host = resolved ? open_resolved(s, library, resolved) : NULL;
  free(resolved);
  return host;
}

tn_host *host_open(tn_scope *s, const char *library, const char *prototype) {
  return open_checked(s, library, prototype, true);
}

/* Opens LIBRARY:PROTOTYPE. */
static tn_host *open_written(tn_scope *s, const char *written) {
  const char *colon = strchr(written, ':');
  if (!colon) {
    tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is not LIBRARY:PROTOTYPE, as in 'libm.so.6:float erff(float x)'", written);
    return NULL;
  }
  char *library = trimmed(written, colon), *prototype = trimmed(colon + 1, colon + strlen(colon));
  tn_host *host = open_checked(s, library, prototype, false);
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
  if (callbacks.count > MOST_CALLBACKS)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "--callback may be given %d times at most", MOST_CALLBACKS);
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

typedef struct binder {
  host_binder bind;
  void *user;
} binder;

static tn_status apply_binding(tn_scope *s, const char *target, const char *library, const char *prototype,
                               void *user) {
  const binder *to = user;
  tn_host *host = host_open(s, library, prototype);
  return host ? to->bind(s, to->user, target, host) : fail_within(s, "the binding of", target);
}

tn_status hosts_open(tn_scope *s, host_binder bind, void *user) {
  binder to = {bind, user};
  for (size_t i = 0; i < options.binding_files.count; i++)
    TN_TRY(tn_bindings_load(s, options.binding_files.items[i], apply_binding, &to));
  for (size_t i = 0; i < options.binds.count; i++)
    TN_TRY(tn_binding_parse(s, options.binds.items[i], apply_binding, &to));
  return hosts_check_callbacks(s);
}
