/* Comparing a prototype's C types with a header's. Each comparison gives NULL if they agree, and else what is to be
 * said after both types, which may be "". */
#include "header.h"

#include <string.h>

enum { MOST_LEAVES = 4096 };

/* A run of numbers or pointers in a type. */
typedef struct leaf {
  const char *name;
  size_t offset, size, count;
  c_type type;                 /* the header's; a complex number is two of its parts */
  bool is_opaque;              /* a union or a bit-field, of which only the place counts */
  const tn_declared *declared; /* the prototype's */
} leaf;

typedef struct leaves {
  size_t count;
  leaf *items;
} leaves;

static leaves no_leaves(void) { return (leaves){0, unit_keep(calloc(MOST_LEAVES, sizeof(leaf)))}; }

static void add_leaf(leaves *all, leaf one) {
  if (all->count < MOST_LEAVES && one.count && one.size) all->items[all->count++] = one;
}

static const char *joined(const char *outer, const char *inner) {
  return *outer && *inner ? unit_text("%s_%s", outer, inner) : unit_text("%s%s", outer, inner);
}

static void flatten_real(leaves *all, c_type type, const char *name, size_t offset) {
  size_t count = 1;
  for (; c_is_array(type) || c_kind(type) == C_COMPLEX; type = c_inner(type)) {
    long long length = c_kind(type) == C_COMPLEX ? 2 : clang.getArraySize(clang.getCanonicalType(type));
    count *= length > 0 ? (size_t)length : 0;
  }
  size_t size = c_size(type);
  if (!c_is_struct(type)) {
    add_leaf(all, (leaf){name, offset, size, count, type, c_kind(type) == C_RECORD, NULL});
    return;
  }
  c_cursors fields = c_fields(type);
  for (size_t k = 0; k < count && k < MOST_LEAVES; k++)
    for (size_t i = 0; i < fields.count; i++) {
      c_cursor field = fields.items[i];
      size_t at = offset + k * size + (size_t)clang.Cursor_getOffsetOfField(field) / 8;
      c_type own = clang.getCursorType(field);
      const char *own_name = joined(name, c_name(field));
      if (clang.Cursor_isBitField(field) && c_size(own))
        add_leaf(all, (leaf){own_name, at - at % c_size(own), c_size(own), 1, own, true, NULL});
      else
        flatten_real(all, own, own_name, at);
    }
}

/* `count` of them, at `offset`. */
static void flatten_declared(leaves *all, const tn_declared *type, const char *name, size_t offset, size_t count) {
  size_t parts = type->kind == TN_DECLARED_COMPLEX ? 2 : 1;
  if (type->kind != TN_DECLARED_STRUCT)
    add_leaf(all, (leaf){name, offset, type->size / parts, count * parts, .declared = type});
  for (size_t i = 0; type->kind == TN_DECLARED_STRUCT && i < type->member_count; i++) {
    const tn_declared *field = type->members[i];
    flatten_declared(all, field, joined(name, field->name), offset + field->offset, field->count);
  }
}

static const char *both_types(const tn_declared *declared, c_type real, const char *detail) {
  const char *written = c_spelling(real), *meant = c_spelling(clang.getCanonicalType(real));
  if (strcmp(written, meant) != 0) written = unit_text("%s (%s)", written, meant);
  return unit_text("%s in the prototype, but %s in the header%s", declared->type, written, detail);
}

static const char *compare_function(const tn_declared *function, c_type real, bool is_callback);
static const char *compare_elements(const tn_declared *elements, c_type real, size_t least_bytes);

static const char *compare_pointer(const tn_declared *pointer, c_type real) {
  if (c_kind(real) != C_POINTER && !c_is_array(real) && !c_is_function(real)) return "";
  const tn_declared *target = pointer->target;
  c_type pointee = c_is_function(real) ? real : c_inner(real);
  if (!target) return NULL;
  if ((target->kind == TN_DECLARED_FUNCTION) != c_is_function(pointee)) return "";
  if (c_is_function(pointee)) {
    const char *fault = c_kind(pointee) == C_FUNCTION ? compare_function(target, pointee, true) : NULL;
    return fault ? unit_text(": %s", fault) : NULL;
  }
  size_t least_bytes = c_is_array(real) ? c_size(real) : 0;
  const char *fault = c_kind(pointee) == C_VOID ? NULL : compare_elements(target, pointee, least_bytes);
  bool is_const = c_is_const(pointee) || (c_is_array(real) && c_is_const(real));
  if (!fault && is_const && target->is_written)
    fault = ": without 'const' it is an output, which the function never writes";
  return fault;
}

/* Text may stand for any bytes, and any integer of its size for an enum. */
static const char *compare_leaf(const leaf *own, const leaf *real, bool is_field) {
  tn_declared_kind kind = own->declared->kind;
  if (real->is_opaque) return NULL;
  if (own->size != real->size) return "";
  c_type type = real->type;
  bool agrees = false;
  switch (kind) {
  case TN_DECLARED_POINTER: return compare_pointer(own->declared, type);
  case TN_DECLARED_BOOL: agrees = c_kind(type) == C_BOOL; break;
  case TN_DECLARED_CHAR: agrees = c_is_char(type) || c_is_signed(type) || c_is_unsigned(type); break;
  case TN_DECLARED_SIGNED: agrees = c_is_signed(type) || c_is_char(type) || c_kind(type) == C_ENUM; break;
  case TN_DECLARED_UNSIGNED:
    agrees =
        c_is_unsigned(type) || c_is_char(type) || c_kind(type) == C_ENUM || (is_field && c_kind(type) == C_POINTER);
    break;
  default: agrees = c_is_real(type);
  }
  return agrees ? NULL : "";
}

static size_t end_of(const leaf *one) { return one->offset + one->size * one->count; }

static const leaf *leaf_at(const leaves *all, size_t offset) {
  for (size_t i = 0; i < all->count; i++)
    if (all->items[i].offset <= offset && offset < end_of(&all->items[i])) return &all->items[i];
  return NULL;
}

static const char *compare_field(const leaf *own, const leaves *real) {
  for (size_t i = 0; i < real->count && *own->name; i++) {
    if (strcmp(real->items[i].name, own->name) != 0) continue;
    if (real->items[i].offset == own->offset || real->items[i].is_opaque) break;
    return unit_text(": the field '%s' is at byte %zu in the prototype, but at byte %zu in the header", own->name,
                     own->offset, real->items[i].offset);
  }
  for (size_t at = own->offset; at < end_of(own);) {
    const leaf *other = leaf_at(real, at);
    if (!other && own->size == 1 && !leaf_at(real, own->offset)) break; /* padding, written out */
    if (!other) return unit_text(": the field '%s' reaches byte %zu, where the header has no field", own->name, at);
    const char *fault = compare_leaf(own, other, true);
    if (fault) return unit_text(": the field '%s' is %s", own->name, both_types(own->declared, other->type, fault));
    at = end_of(other);
  }
  return NULL;
}

static const char *compare_layout(const tn_declared *declared, c_type type) {
  leaves own = no_leaves(), real = no_leaves();
  flatten_declared(&own, declared, "", 0, 1);
  flatten_real(&real, type, "", 0);
  const char *fault = NULL;
  for (size_t i = 0; !fault && i < own.count; i++) fault = compare_field(&own.items[i], &real);
  for (size_t i = 0; !fault && i < real.count; i++) {
    const leaf *field = &real.items[i];
    if (!leaf_at(&own, field->offset) || (!field->is_opaque && !leaf_at(&own, end_of(field) - 1)))
      fault =
          unit_text(": the prototype lacks all or part of the field '%s' (%s)", field->name, c_spelling(field->type));
  }
  if (!fault && declared->size != c_size(type))
    fault = unit_text(": it has %zu bytes in the prototype, but %zu in the header", declared->size, c_size(type));
  return fault && (declared->kind != TN_DECLARED_STRUCT || c_kind(type) != C_RECORD) ? "" : fault;
}

/* Numbers of one kind may be grouped otherwise, as `double x[n][2]` for complex ones. */
static const char *compare_elements(const tn_declared *elements, c_type type, size_t least_bytes) {
  if (c_kind(type) == C_RECORD && !c_size(type)) return ": the header hides its fields, so write 'void *'";
  while (c_kind(type) == C_VARIABLE_ARRAY) type = c_inner(type);
  size_t bytes = elements->size * elements->count;
  if (elements->kind == TN_DECLARED_STRUCT && c_kind(type) == C_RECORD) {
    const char *fault = compare_layout(elements, type);
    if (fault) return fault;
  } else {
    leaves own = no_leaves(), real = no_leaves();
    flatten_declared(&own, elements, "", 0, 1);
    flatten_real(&real, type, "", 0);
    if (!own.count || !real.count) return "";
    for (size_t i = 0; i < own.count + real.count; i++) {
      const char *fault = i < own.count ? compare_leaf(&own.items[i], real.items, false)
                                        : compare_leaf(own.items, &real.items[i - own.count], false);
      if (fault) return fault;
    }
    if (bytes % c_size(type)) return unit_text(": its elements do not come in groups of %zu bytes", c_size(type));
  }
  if (elements->is_open || bytes >= least_bytes) return NULL;
  return unit_text(": it has %zu bytes in the prototype, but %zu in the header", bytes, least_bytes);
}

static const char *compare_value(const tn_declared *declared, c_type real) {
  if (declared->kind == TN_DECLARED_POINTER) return compare_pointer(declared, real);
  if (declared->kind == TN_DECLARED_VOID || c_kind(real) == C_VOID)
    return declared->kind == TN_DECLARED_VOID && c_kind(real) == C_VOID ? NULL : "";
  if (c_is_array(real) || c_is_function(real) || c_kind(real) == C_POINTER) return "";
  if (c_kind(real) == C_RECORD && !c_is_struct(real) && declared->kind != TN_DECLARED_STRUCT) return "";
  return compare_layout(declared, real);
}

/* A caller may ignore a code or a pointer. */
static const char *compare_function(const tn_declared *function, c_type real, bool is_callback) {
  if (real.kind != C_FUNCTION) real = clang.getCanonicalType(real);
  size_t count = (size_t)clang.getNumArgTypes(real);
  size_t own_count = function->variadic_from ? function->variadic_from : function->member_count;
  bool is_variadic = clang.isFunctionTypeVariadic(real);
  if (own_count != count || is_variadic != (function->variadic_from > 0))
    return unit_text("it has %zu parameter%s%s in the prototype, but %zu%s in the header", own_count,
                     own_count == 1 ? "" : "s", function->variadic_from ? " and '...'" : "", count,
                     is_variadic ? " and '...'" : "");
  for (unsigned i = 0; i < count; i++) {
    const tn_declared *parameter = function->members[i];
    const char *fault = compare_value(parameter, clang.getArgType(real, i));
    if (fault)
      return unit_text("parameter %u, '%s', is %s", i + 1, parameter->name,
                       both_types(parameter, clang.getArgType(real, i), fault));
  }
  c_type result = clang.getResultType(real);
  bool is_ignorable = !c_is_real(result) && c_kind(result) != C_COMPLEX && c_kind(result) != C_RECORD;
  if (function->target->kind == TN_DECLARED_VOID && is_ignorable && !is_callback) return NULL;
  const char *fault = compare_value(function->target, result);
  return fault ? unit_text("the return type is %s", both_types(function->target, result, fault)) : NULL;
}

tn_status header_compare(tn_scope *s, const tn_declared *function, c_cursor declaration) {
  c_type real = clang.getCursorType(declaration);
  const char *fault = compare_function(function, real, false);
  if (!fault) return TN_OK;
  return tn_fail(s, TN_CHECK_FAILED, "'%s' disagrees with the header: %s\n  the header's type: %s", function->name,
                 fault, c_spelling(real));
}
