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
