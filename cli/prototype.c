/* A header's declarations in the language of prototypes. */
#include "header.h"

#include <string.h>

/* Structs in structs, and what they point to, are written out this far. */
enum { DEEPEST = 8 };

typedef enum place { IN_FUNCTION, IN_STRUCT, IN_CALLBACK } place;

static const char *declare(c_type type, const char *name, c_cursor declaration, place where, int depth);

bool is_standard_type(const char *name) {
  static const char *const names[] = {"size_t",  "ssize_t",  "ptrdiff_t", "intptr_t", "uintptr_t",
                                      "wchar_t", "int8_t",   "uint8_t",   "int16_t",  "uint16_t",
                                      "int32_t", "uint32_t", "int64_t",   "uint64_t"};
  for (size_t i = 0; i < TN_COUNT_OF(names); i++)
    if (!strcmp(name, names[i])) return true;
  return false;
}

bool is_plain_struct(c_type type) {
  c_cursors fields = c_is_struct(type) && c_size(type) ? c_fields(type) : (c_cursors){0};
  for (size_t i = 0; i < fields.count; i++) {
    c_type field = clang.getCursorType(fields.items[i]);
    while (c_is_array(field)) field = c_inner(field);
    if (c_kind(field) == C_POINTER || (c_kind(field) == C_RECORD && !is_plain_struct(field))) return false;
  }
  return fields.count;
}

/* Reserved names lose their underscores. */
static const char *name_of(c_cursor declaration, size_t number) {
  const char *name = c_name(declaration);
  name += strspn(name, "_");
  return *name && (*name < '0' || *name > '9') ? name : unit_text("arg%zu", number);
}

static const char *spell_struct(c_type type, int depth) {
  c_cursors fields = depth < DEEPEST ? c_fields(type) : (c_cursors){0};
  const char *text = c_is_struct(type) ? "struct {" : "union {";
  for (size_t i = 0; i < fields.count; i++) {
    c_cursor field = fields.items[i];
    text =
        unit_text("%s %s%s;", text, declare(clang.getCursorType(field), name_of(field, i), field, IN_STRUCT, depth + 1),
                  clang.Cursor_isBitField(field) ? " : BITS" : "");
  }
  return unit_text("%s }", text);
}

static const char *without_const(const char *spelling) {
  return strncmp(spelling, "const ", strlen("const ")) ? spelling : spelling + strlen("const ");
}

/* FFTW and others name a pair of reals, for compilers without complex numbers. */
static bool is_complex_pair(c_type type) {
  return c_kind(type) == C_ARRAY && type.kind != C_ARRAY && c_size(type) == 2 * c_size(c_inner(type)) &&
         c_is_real(c_inner(type)) && strcasestr(c_spelling(type), "complex");
}

static const char *spell(c_type type, int depth) {
  const char *own = without_const(c_spelling(type));
  if (is_standard_type(own)) return own;
  c_cursor named = clang.getTypeDeclaration(type);
  if (named.kind == C_TYPEDEF_DECL && !is_complex_pair(type))
    return spell(clang.getTypedefDeclUnderlyingType(named), depth);
  if (c_kind(type) == C_COMPLEX || is_complex_pair(type)) return unit_text("%s complex", spell(c_inner(type), depth));
  switch (c_kind(type)) {
  case C_BOOL: return "bool";
  case C_ENUM: return c_size(type) == sizeof(int) ? "int" : unit_text("int%zu_t", 8 * c_size(type));
  case C_RECORD: return spell_struct(type, depth);
  case C_POINTER:
    if (!c_is_char(c_inner(type))) return "void *";
    return c_is_const(c_inner(type)) ? "const char *" : "char *";
  default: return without_const(c_spelling(clang.getCanonicalType(type)));
  }
}

const char *spell_type(c_type type) { return spell(type, 0); }

static const char *declare_parameters(c_type function, c_cursor declaration, place where, int depth) {
  if (function.kind != C_FUNCTION) function = clang.getCanonicalType(function);
  int count = clang.getNumArgTypes(function);
  c_cursors named = c_children(declaration, C_PARAMETER_DECL);
  const char *text = count > 0 ? "" : "void";
  for (int i = 0; i < count; i++) {
    bool has_name = named.count == (size_t)count;
    const char *name = has_name ? name_of(named.items[i], (size_t)i) : unit_text("arg%d", i);
    text = unit_text(
        "%s%s%s", text, i ? ", " : "",
        declare(clang.getArgType(function, (unsigned)i), name, has_name ? named.items[i] : declaration, where, depth));
  }
  return unit_text("(%s%s)", text, count > 0 && clang.isFunctionTypeVariadic(function) ? ", ..." : "");
}

/* The C library's own structs, such as FILE, are no more open than those whose fields are hidden. */
static bool is_object(c_type type) {
  return c_kind(type) == C_RECORD &&
         (!c_size(type) ||
          (!is_plain_struct(type) && *c_name(clang.getTypeDeclaration(clang.getCanonicalType(type))) == '_'));
}

/* Moves past the arrays that a type is, and gives their extents. */
static const char *take_extents(c_type *type) {
  const char *extents = "";
  for (; c_is_array(*type) && !is_complex_pair(*type); *type = c_inner(*type)) {
    long long length = clang.getArraySize(clang.getCanonicalType(*type));
    extents = length > 0 ? unit_text("%s[%lld]", extents, length) : unit_text("%s[]", extents);
  }
  return extents;
}

static const char *declare_pointer(c_type pointee, const char *name, c_cursor declaration, place where, int depth) {
  const char *qualifier = c_is_const(pointee) ? "const " : "";
  if (c_is_function(pointee) && where != IN_CALLBACK && c_kind(clang.getResultType(pointee)) != C_POINTER)
    return unit_text("%s (*%s)%s", spell(clang.getResultType(pointee), depth), name,
                     declare_parameters(pointee, declaration, IN_CALLBACK, depth + 1));
  if (c_is_char(pointee) && *qualifier) return unit_text("const char *%s", name);
  if (c_kind(pointee) == C_POINTER && is_object(c_inner(pointee)) && where == IN_FUNCTION)
    return unit_text("owned(DESTROY) void *&%s", name);
  if (c_kind(pointee) == C_POINTER && c_is_char(c_inner(pointee)) && c_is_const(c_inner(pointee)) &&
      where == IN_FUNCTION)
    return unit_text("const char *%s[]", name);
  if (is_object(pointee) && where == IN_FUNCTION) return unit_text("resource void *%s", name);
  if (c_kind(pointee) == C_VOID && where == IN_FUNCTION) return unit_text("%svoid *%s", qualifier, name);
  bool is_open =
      c_kind(pointee) != C_RECORD || (!is_object(pointee) && (where != IN_STRUCT || is_plain_struct(pointee)));
  if (!is_open || c_kind(pointee) == C_VOID || c_kind(pointee) == C_POINTER || c_is_function(pointee))
    return unit_text(where == IN_CALLBACK ? "unused void *%s" : "void *%s = NULL", name);
  if (c_kind(pointee) == C_RECORD && where != IN_STRUCT)
    return unit_text("%s%s &%s", qualifier, spell(pointee, depth), name);
  const char *extents = take_extents(&pointee);
  return unit_text(where == IN_STRUCT ? "%s%s (*%s)[]%s" : "%s%s %s[]%s", qualifier, spell(pointee, depth), name,
                   extents);
}

static const char *declare(c_type type, const char *name, c_cursor declaration, place where, int depth) {
  if (c_is_function(type)) return declare_pointer(type, name, declaration, where, depth);
  if (c_kind(type) == C_POINTER) return declare_pointer(c_inner(type), name, declaration, where, depth);
  bool is_const = c_is_array(type) && (c_is_const(type) || c_is_const(c_inner(type)));
  const char *extents = take_extents(&type);
  return unit_text("%s%s %s%s", is_const ? "const " : "", spell(type, depth), name, extents);
}

static const char *declare_result(c_type type) {
  if (c_kind(type) != C_POINTER) return unit_text("%s ", spell(type, 0));
  if (!c_is_char(c_inner(type))) return "owned(DESTROY) void *";
  return c_is_const(c_inner(type)) ? "const char *" : "owned(DESTROY) char *";
}

static int prototype(tn_scope *s, cli_words operands) {
  const char *name = operands.items[1];
  c_unit unit;
  c_cursor function;
  tn_status status = header_open(s, &unit, operands.items[0], "");
  if (status == TN_OK) status = unit_require_function(s, &unit, name, &function);
  if (status == TN_OK) {
    c_type type = clang.getCursorType(function);
    print_padded(unit_text("%s%s%s", declare_result(clang.getResultType(type)), name,
                           declare_parameters(type, function, IN_FUNCTION, 0)),
                 0);
    putchar('\n');
  }
  unit_close(&unit);
  return report_status(s, status);
}

const cli_command prototype_command = {
    .name = "prototype",
    .operands = "HEADER FUNCTION",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Draft a function's prototype from its header.",
    .details =
        "The header's type names are resolved. Fill in each [] with an extent, or write &name for one value, and\n"
        "DESTROY with the function that releases what is returned. A --header is read ahead of HEADER.",
    .example = "tenon prototype gsl/gsl_statistics.h gsl_stats_mean",
    .tables = {header_options},
    .run = prototype,
};
