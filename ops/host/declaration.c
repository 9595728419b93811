/* A prototype as the C types that it passes. A function that returns NULL has set the scope's error. */
#include "executor/base/result.h"
#include "ops/host/call.h"
#include <tenon/declaration.h>

typedef struct declarer {
  tn_scope *s;
  tn_arena *arena;
  tn_declared *last; /* function */
} declarer;

static tn_declared *declare(const declarer *d, tn_declared_kind kind, const char *type, size_t size) {
  tn_declared declared = {.name = "", .type = type, .kind = kind, .size = size, .count = 1};
  return type ? tn_arena_copy(d->s, d->arena, &declared, 1, sizeof declared) : NULL;
}

static tn_declared *any_pointer(const declarer *d) { return declare(d, TN_DECLARED_POINTER, "void *", sizeof(void *)); }

static tn_declared *pointer_to(const declarer *d, const tn_declared *target) {
  const char *type = target ? tn_arena_printf(d->s, d->arena, "%s *", target->type) : NULL;
  tn_declared *pointer = declare(d, TN_DECLARED_POINTER, type, sizeof(void *));
  if (pointer) pointer->target = target;
  return pointer;
}

static tn_declared_kind kind_of(tn_ctype ctype) {
  if (ctype == TN_C_VOID) return TN_DECLARED_VOID;
  if (ctype == TN_C_CHAR) return TN_DECLARED_CHAR;
  if (ctype == TN_C_BOOL) return TN_DECLARED_BOOL;
  if (tn_ctype_is_complex(ctype)) return TN_DECLARED_COMPLEX;
  if (tn_ctype_is_floating(ctype)) return TN_DECLARED_REAL;
  return tn_dtype_in(tn_ctypes[ctype].dtype, TN_SIGNED) ? TN_DECLARED_SIGNED : TN_DECLARED_UNSIGNED;
}

static tn_declared *scalar(const declarer *d, tn_ctype ctype) {
  if (ctype == TN_C_POINTER || ctype == TN_C_OBJECT) return any_pointer(d);
  if (ctype != TN_C_STRING)
    return declare(d, kind_of(ctype), ctype == TN_C_INT32 ? "int" : tn_ctypes[ctype].name, tn_ctypes[ctype].size);
  tn_declared *text = scalar(d, TN_C_CHAR);
  if (text) text->is_open = true;
  return pointer_to(d, text);
}

static const tn_declared **room_for_members(const declarer *d, tn_declared *whole, size_t most) {
  const tn_declared **members = whole ? tn_arena_allocate(d->s, d->arena, most, sizeof(tn_declared *)) : NULL;
  if (members) whole->members = members;
  return members;
}

static tn_declared *passed(declarer *d, const tn_param *param);

static tn_declared *field_of(const declarer *d, const tn_cfield *field) {
  tn_declared *declared = scalar(d, field->ctype);
  if (!declared) return NULL;
  declared->name = field->name;
  declared->offset = field->offset;
  declared->count = field->bytes / declared->size;
  return declared;
}

static tn_declared *element_of(declarer *d, const tn_param *param) {
  if (param->type.ctype != TN_C_STRUCT) return scalar(d, param->type.ctype);
  tn_declared *whole = declare(d, TN_DECLARED_STRUCT, "struct { ... }", param->type.size);
  size_t count = param->member_count ? param->member_count : param->type.field_count;
  const tn_declared **members = room_for_members(d, whole, count);
  for (size_t i = 0; members && i < count; i += 1 + (param->member_count ? param->members[i].member_count : 0)) {
    tn_declared *field = param->member_count ? passed(d, &param->members[i]) : field_of(d, &param->type.fields[i]);
    if (!field) return NULL;
    members[whole->member_count++] = field;
  }
  return members ? whole : NULL;
}

static tn_declared *elements_of(declarer *d, const tn_param *param) {
  tn_declared *elements = element_of(d, param);
  for (int axis = 0; elements && axis < param->rank; axis++) {
    const tn_formula *extent = &param->extents[axis].formula;
    bool has_names = false;
    for (size_t i = 0; i < extent->count; i++) has_names |= extent->terms[i].kind == TN_TERM_SYMBOL;
    tn_cvalue length = {0};
    tn_fault fault = {.context = d->s->context};
    bool is_constant = !has_names && tn_formula_compute(extent, NULL, NULL, &length, &fault) &&
                       length.kind == TN_CVALUE_INTEGER && length.integer >= 0 && length.integer <= INT32_MAX;
    if (is_constant && elements->count <= INT32_MAX)
      elements->count *= (size_t)length.integer;
    else
      elements->is_open = true;
  }
  if (elements) elements->is_written = param->is_output && !param->is_input;
  return elements;
}

/* A NULL `result` is void. */
static tn_declared *function_of(declarer *d, const char *name, const tn_param *params, size_t count,
                                const tn_param *result) {
  tn_declared *function = declare(d, TN_DECLARED_FUNCTION, "function", 0);
  const tn_declared **members = room_for_members(d, function, count);
  if (!members) return NULL;
  function->name = name;
  for (size_t i = 0; i < count; i++) {
    if (!tn_param_is_argument(&params[i])) continue;
    if (params[i].is_variadic && !function->variadic_from) function->variadic_from = function->member_count;
    members[function->member_count] = passed(d, &params[i]);
    if (!members[function->member_count++]) return NULL;
  }
  function->target = result ? passed(d, result) : scalar(d, TN_C_VOID);
  return function->target ? function : NULL;
}

static tn_declared *signature_of(declarer *d, const char *name, const tn_prototype *prototype) {
  tn_declared *function = function_of(d, name, prototype->params, prototype->param_count, prototype->result);
  if (function && prototype->is_variadic && !function->variadic_from) function->variadic_from = function->member_count;
  return function;
}

static bool list_function(declarer *d, tn_declared *function) {
  if (!function) return false;
  d->last->next = function;
  d->last = function;
  return true;
}

static const tn_param *handle_named(const char *name, tn_param *room) {
  *room = (tn_param){.name = name, .form = TN_FORM_POINTER};
  return room;
}

static bool list_helpers(declarer *d, const tn_param *param) {
  const tn_maker *maker = param->maker;
  const char *release = maker ? maker->destroy_name : param->release_name;
  tn_param room;
  if (maker &&
      !list_function(d, function_of(d, maker->name, maker->params, maker->param_count, handle_named("return", &room))))
    return false;
  return !release || list_function(d, function_of(d, release, handle_named(param->name, &room), 1, NULL));
}

static tn_declared *type_of(declarer *d, const tn_param *param) {
  if (param->callback) return pointer_to(d, signature_of(d, "", param->callback));
  if (param->form == TN_FORM_POINTER) return any_pointer(d);
  if (param->form == TN_FORM_STRING) return scalar(d, TN_C_STRING);
  if (param->form == TN_FORM_VALUE || param->is_inline) return elements_of(d, param);
  tn_declared *pointer = pointer_to(d, elements_of(d, param));
  return param->is_indirect ? pointer_to(d, pointer) : pointer;
}

static tn_declared *passed(declarer *d, const tn_param *param) {
  tn_declared *declared = type_of(d, param);
  if (!declared) return NULL;
  declared->name = param->container ? param->field_name : param->name;
  declared->offset = param->offset;
  return declared;
}

static tn_declared *kernel_of(declarer *d, const char *name) {
  tn_param call, result = {.name = "return", .type.ctype = TN_C_INT32};
  return function_of(d, name, handle_named("call", &call), 1, &result);
}

const tn_declared *tn_host_declarations(tn_scope *s, const tn_host *host) {
  if (!s || !host) {
    tn_fail_null(s, "the host");
    return NULL;
  }
  declarer d = {s, tn_result_memory(s), NULL};
  if (!d.arena || tn_arena_hold(s, d.arena, host) != TN_OK) return NULL;
  const tn_prototype *prototype = &host->prototype;
  tn_declared *first =
      prototype->is_kernel ? kernel_of(&d, prototype->name) : signature_of(&d, prototype->name, prototype);
  d.last = first;
  for (size_t i = 0; first && !prototype->is_kernel && i <= prototype->param_count; i++)
    if (!list_helpers(&d, &prototype->params[i])) return NULL;
  return first;
}
