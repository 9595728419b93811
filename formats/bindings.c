/* Bindings as text: TARGET=LIBRARY:PROTOTYPE, alone or in a file. Nothing here loads a library. */
#include "formats/file.h"
#include <string.h>
#include <tenon/host.h>
#include <tenon/io.h>

/* A copy of the text before `end`, without the spaces around it. */
static const char *trimmed(tn_scope *s, tn_arena *arena, const char *start, const char *end) {
  while (start < end && strchr(" \t\r", *start)) start++;
  while (start < end && strchr(" \t\r", end[-1])) end--;
  return tn_arena_text(s, arena, start, (size_t)(end - start));
}

tn_status tn_binding_parse(tn_scope *s, const char *text, tn_binder bind, void *user) {
  if (!s || !text || !bind) return tn_fail_null(s, text ? "the binder" : "the binding");
  const char *equals = strchr(text, '='), *colon = equals ? strchr(equals, ':') : NULL;
  if (!colon)
    return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is not TARGET=LIBRARY:PROTOTYPE, as in %s", text,
                   "'PyFunc=libm.so.6:float erff(float x)'");
  tn_arena arena = {0};
  const char *target = trimmed(s, &arena, text, equals), *library = trimmed(s, &arena, equals + 1, colon);
  const char *prototype = trimmed(s, &arena, colon + 1, colon + strlen(colon));
  tn_status status = target && library && prototype ? bind(s, target, library, prototype, user) : tn_failure(s);
  tn_arena_free(s->context, &arena);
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

static tn_status parse_line(tn_scope *s, const char *line, tn_binder bind, void *user) {
  tn_arena arena = {0};
  const char *binding = trimmed(s, &arena, line, end_of_binding(line));
  tn_status status = binding ? TN_OK : tn_failure(s);
  if (binding && *binding) status = tn_binding_parse(s, binding, bind, user);
  tn_arena_free(s->context, &arena);
  return status;
}

tn_status tn_bindings_load(tn_scope *s, const char *path, tn_binder bind, void *user) {
  if (!s || !bind) return tn_fail_null(s, "the binder");
  const tn_tensor *file = tn_retain(tn_text_load(s, path)); /* the binder may reset the scope */
  if (!file) return tn_failure(s);
  const char *line = ((const tn_string *)tn_tensor_data(file))->bytes;
  tn_status status = TN_OK;
  for (size_t number = 1; *line && status == TN_OK; number++) {
    status = parse_line(s, line, bind, user);
    if (status != TN_OK) tn_fail(s, status, "'%s': line %zu: %s", path, number, tn_error_message(s));
    line += strcspn(line, "\n");
    line += *line == '\n';
  }
  tn_release(file);
  return status;
}
