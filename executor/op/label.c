#include "executor/op/label.h"
#include <string.h>

static const char *last_word(const char *name) {
  const char *word = strrchr(name, '_');
  return word && word != name ? word : "";
}

const char *tn_body_label(tn_scope *s, tn_arena *arena, const tn_op *op, const tn_attr *attr, size_t item) {
  if (attr->is_list) return tn_arena_printf(s, arena, "branch%zu", item);
  if (!op) return "";
  const char *ending = last_word(attr->name);
  bool is_declared = false, has_others = false;
  for (size_t i = 0; i < op->attr_count; i++) {
    const tn_attr *declared = &op->attrs[i].value;
    if (declared->kind != TN_ATTR_GRAPH) continue;
    if (strcmp(declared->name, attr->name) == 0)
      is_declared = true;
    else
      has_others = true;
    if (strcmp(last_word(declared->name), ending) != 0) ending = "";
  }
  if (is_declared && !has_others) return "";
  if (!is_declared || !*ending) return attr->name;
  return tn_arena_text(s, arena, attr->name, (size_t)(ending - attr->name));
}

bool tn_is_raised(const char *name) {
  return !strncmp(name, TN_RAISED_PREFIX, strlen(TN_RAISED_PREFIX)) && !strchr(name, '/');
}

const char *tn_body_path(tn_scope *s, tn_arena *arena, const char *name, const char *label) {
  if (!name) name = "";
  if (!label) label = "";
  const char *slash = strrchr(name, '/'), *own_name = slash ? slash + 1 : name;
  if (tn_is_raised(own_name)) return tn_arena_text(s, arena, name, (size_t)(own_name - name));
  return tn_arena_printf(s, arena, "%s%s%s%s", name, *name ? "/" : "", label, *label ? "/" : "");
}

bool tn_path_ends_with(const char *path, const char *ending, size_t length) {
  size_t whole = strlen(path);
  if (!length || whole < length || memcmp(path + whole - length, ending, length) != 0) return false;
  return whole == length || path[whole - length - 1] == '/';
}

enum { MOST_PATHS_LISTED = 12 };

bool tn_ending_offer(tn_ending *ending, const char *path) {
  if (!tn_path_ends_with(path, ending->name, ending->length)) return false;
  if (ending->count == 1 && !strcmp(tn_text_string(&ending->paths), path)) return true;
  if (ending->count++ < MOST_PATHS_LISTED)
    tn_text_printf(&ending->paths, "%s%s", ending->count > 1 ? "', '" : "", path);
  return true;
}

tn_status tn_ending_require_unique(tn_scope *s, tn_ending *ending) {
  TN_TRY(tn_text_status(s, &ending->paths));
  if (ending->count < 2) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "'%.*s' ends %zu names; give more of the one that is meant: '%s'%s",
                 (int)ending->length, ending->name, ending->count, tn_text_string(&ending->paths),
                 ending->count > MOST_PATHS_LISTED ? ", ..." : "");
}
