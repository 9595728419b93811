#include "executor/op/registry.h"
#include "executor/base/sized.h"
#include <string.h>

static pthread_rwlock_t *lock_of(const tn_context *context) { return (pthread_rwlock_t *)&context->registry_lock; }

static const tn_op *find_locked(const tn_context *context, const char *name) {
  uint32_t index;
  uint64_t hash = tn_hash_text(name);
  for (size_t cursor = 0; tn_table_next(&context->op_names, hash, &cursor, &index);)
    if (!strcmp(context->ops.items[index]->def.name, name)) return context->ops.items[index];
  return NULL;
}

const tn_op *tn_registry_find(const tn_context *context, const char *name) {
  pthread_rwlock_rdlock(lock_of(context));
  const tn_op *op = find_locked(context, name);
  pthread_rwlock_unlock(lock_of(context));
  return op;
}

const tn_op_def *tn_op_find(const tn_context *context, const char *name) {
  const tn_op *op = context && name ? tn_registry_find(context, name) : NULL;
  return op ? &op->def : NULL;
}

const tn_op_def *tn_op_at(const tn_context *context, size_t index) {
  if (!context) return NULL;
  pthread_rwlock_rdlock(lock_of(context));
  const tn_op_def *def = index < context->ops.count ? &context->ops.items[index]->def : NULL;
  pthread_rwlock_unlock(lock_of(context));
  return def;
}

const tn_op *tn_registry_require(tn_scope *s, const char *name) {
  const tn_op *op = tn_registry_find(s->context, name);
  if (op) return op;
  const char *pack = s->context->pack_of(name);
  if (pack) {
    tn_fail(s, TN_NOT_FOUND, "the op %s is in the %s pack; call tn_pack_load(s, \"%s\") first", name, pack, pack);
    return NULL;
  }
  tn_near near = {.wrong = name};
  const tn_op_def *def;
  for (size_t i = 0; (def = tn_op_at(s->context, i)); i++)
    if (def->name[0] != '_') tn_near_offer(&near, def->name);
  tn_fail(s, TN_NOT_FOUND, "there is no op '%s'%s", name, tn_near_text(&near));
  return NULL;
}

const tn_op *tn_registry_remember(tn_scope *s, const char *literal, struct tn_recent_op *recent) {
  const tn_op *op = tn_registry_require(s, literal);
  if (op && op->replaced) op = op->replaced;
  if (op) *recent = (struct tn_recent_op){literal, op};
  return op;
}

static tn_status copy_texts(tn_scope *s, tn_arena *arena, tn_op_def *def) {
  const char **texts[] = {&def->name, &def->inputs, &def->outputs, &def->attrs};
  for (size_t i = 0; i < TN_COUNT_OF(texts); i++)
    if (*texts[i] && !(*texts[i] = tn_arena_text(s, arena, *texts[i], strlen(*texts[i])))) return tn_failure(s);
  return TN_OK;
}

enum {
  PUBLIC_FLAGS = (TN_OP_NEVER_FOLDED << 1) - 1,
  /* What a built-in check or kernel needs in order to work, as against what passes may assume of its results. */
  WORKING_FLAGS = TN_OP_ANY_SHAPES | TN_OP_EFFECT_OF_BODIES | TN_OP_CLOSED_BODIES
};

/* A program's row may have the library's own flags only as a copy of a row that has them. */
static tn_status admit_flags(tn_scope *s, tn_op *op) {
  tn_op_def *def = &op->def;
  unsigned own = def->flags & ~(unsigned)PUBLIC_FLAGS;
  bool is_derived = !own;
  for (size_t i = 0; i < s->context->ops.count; i++) {
    const tn_op *original = s->context->ops.items[i];
    const tn_op_def *other = &original->def;
    if ((other->flags & ~(unsigned)PUBLIC_FLAGS) != own) continue;
    bool same_check = other->check == def->check, same_kernel = other->kernel == def->kernel;
    if (same_check && same_kernel && other->prepare == def->prepare && other->user == def->user) {
      op->has_effect = original->has_effect;
      return TN_OK;
    }
    is_derived |= (def->check && same_check) || (def->kernel && same_kernel);
  }
  if (!is_derived)
    return tn_fail(s, TN_UNSUPPORTED, "the op's flags 0x%x are not all known to Tenon " TN_VERSION, def->flags);
  def->flags &= PUBLIC_FLAGS | WORKING_FLAGS;
  return TN_OK;
}

static tn_status add_locked(tn_scope *s, const tn_op_def *def, bool is_builtin) {
  tn_context *context = s->context;
  tn_arena *arena = &context->op_memory;
  const tn_op *taken = find_locked(context, def->name);
  if (taken && (is_builtin || !taken->is_builtin || context->keeps_name(def->name)))
    return tn_fail(s, TN_ALREADY_EXISTS, "there is already an op of that name");
  tn_op *op = tn_arena_zeroed(s, arena, 1, sizeof *op);
  if (!op) return tn_failure(s);
  op->def = *def;
  /* A program of any release may copy the row into its own struct, and register that: no more than this is there. */
  op->def.size = TN_RELEASED_SIZE(tn_op_def);
  op->def.destroy = NULL; /* it is deferred below, and must not run again for a copy of the row */
  op->number = taken ? taken->number : (uint32_t)context->ops.count;
  op->is_builtin = is_builtin;
  op->replaced = taken;
  if (!is_builtin) TN_TRY(admit_flags(s, op));
  if (!is_builtin) TN_TRY(copy_texts(s, arena, &op->def));
  TN_TRY(tn_op_parse(s, arena, op));
  TN_TRY(TN_MAKE_ROOM(s, &context->ops, 1));
  /* Nothing may fail once the name is in the table, so the room for the destructor is made before. */
  char *room = def->destroy ? tn_arena_allocate(s, arena, 1, TN_ALIGNMENT) : arena->next;
  if (!room) return tn_failure(s);
  arena->next = room;
  if (!taken) TN_TRY(tn_table_add(s, &context->op_names, tn_hash_text(def->name), op->number));
  context->ops.items[op->number] = op;
  context->ops.count += !taken;
  return tn_arena_defer(s, arena, def->user, def->destroy);
}

static tn_status add(tn_scope *s, const tn_op_def *def, bool is_builtin) {
  if (!def->name || !*def->name) return tn_fail(s, TN_INVALID_ARGUMENT, "an op needs a name");
  pthread_rwlock_wrlock(lock_of(s->context));
  char *mark = s->context->op_memory.next;
  tn_status status = add_locked(s, def, is_builtin);
  if (status) tn_arena_rewind(s->context, &s->context->op_memory, mark);
  pthread_rwlock_unlock(lock_of(s->context));
  return status ? tn_fail_within(s, "cannot register op '%s'", def->name) : TN_OK;
}

tn_status tn_op_register(tn_scope *s, const tn_op_def *given) {
  if (!given) return tn_fail_null(s, "tn_op_def");
  tn_op_def def;
  tn_status status = TN_STRUCT_READ(s, tn_op_def, &def, given);
  if (!status && !s) status = TN_OUT_OF_MEMORY;
  if (!status) status = add(s, &def, false);
  if (status && def.destroy) def.destroy(def.user);
  return status;
}

tn_status tn_op_register_rows(tn_scope *s, const tn_op_def *rows, size_t count) {
  if (count && !rows) return tn_fail_null(s, "the table of ops");
  tn_status status = TN_OK;
  for (size_t i = 0; i < count; i++) {
    /* The rows are as long as the caller's headers had them. */
    const tn_op_def *row = (const void *)((const char *)rows + i * rows->size);
    if (!status)
      status = tn_op_register(s, row);
    else if (rows->size >= TN_RELEASED_SIZE(tn_op_def) && row->destroy)
      row->destroy(row->user);
  }
  return status;
}

tn_status tn_op_register_all(tn_scope *s, const tn_op_def *defs, size_t count) {
  for (size_t i = 0; i < count; i++) TN_TRY(add(s, &defs[i], true));
  return TN_OK;
}

const tn_attr_def *tn_op_attr_def(const tn_op *op, const char *name) {
  for (size_t i = 0; i < op->attr_count; i++) {
    const char *other = op->attrs[i].value.name;
    if (TN_UNLIKELY(other[0] == name[0]) && other[1] == name[1] && !strcmp(other, name)) return &op->attrs[i];
  }
  return NULL;
}
