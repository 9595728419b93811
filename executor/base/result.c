#include "executor/base/result.h"

typedef struct held_arena {
  tn_object object;
  tn_arena arena;
} held_arena;

static void finish_arena(tn_object *object) { tn_arena_free(object->context, &((held_arena *)object)->arena); }

static const tn_class result_class = {.name = "result", .finish = finish_arena, .is_value = true};

tn_arena *tn_result_memory(tn_scope *s) {
  held_arena *held = tn_scope_adopt(s, tn_object_new(s, &result_class, sizeof *held));
  return held ? &held->arena : NULL;
}
