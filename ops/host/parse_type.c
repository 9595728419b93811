/* Reading types: C's specifiers in any order, the standard typedefs, enums and structs. */
#include "ops/host/parser.h"
#include <math.h>
#include <sys/types.h>

_Static_assert(TN_C_UINT8 == TN_C_INT8 + 1 && TN_C_UINT64 == TN_C_INT8 + 7,
               "the integer types go by width, each signed one followed by its unsigned one");
#define LOG2(size) (((size) >= 2) + ((size) >= 4) + ((size) >= 8))
#define INTEGER_CTYPE(type) ((tn_ctype)(TN_C_INT8 + 2 * LOG2(sizeof(type)) + ((type)-1 > 0)))
#define INTEGER(type)                                                                                                  \
  { #type, INTEGER_CTYPE(type) }
#define BOTH_SIGNS(type) INTEGER(type), INTEGER(u##type)
#define ALL_OF_WIDTH(bits) BOTH_SIGNS(int##bits##_t), BOTH_SIGNS(int_least##bits##_t), BOTH_SIGNS(int_fast##bits##_t)

/* The types of one word. */
static const struct {
  const char *name;
  tn_ctype ctype;
} named_types[] = {
    {"void", TN_C_VOID},       {"bool", TN_C_BOOL},
    {"_Bool", TN_C_BOOL},      {"float_t", sizeof(float_t) == sizeof(float) ? TN_C_FLOAT : TN_C_DOUBLE},
    {"double_t", TN_C_DOUBLE}, {"char16_t", TN_C_UINT16},
    {"char32_t", TN_C_UINT32}, ALL_OF_WIDTH(8),
    ALL_OF_WIDTH(16),          ALL_OF_WIDTH(32),
    ALL_OF_WIDTH(64),          BOTH_SIGNS(intptr_t),
    BOTH_SIGNS(intmax_t),      INTEGER(size_t),
    INTEGER(ssize_t),          INTEGER(ptrdiff_t),
    INTEGER(wchar_t),
};

/* What well-known libraries usually mean by their typedefs. A build may differ, so these are only offered. */
static const char *const usual_meanings[][2] = {
    {"uLong", "unsigned long"},
    {"uLongf", "unsigned long"},
    {"uInt", "unsigned"},
    {"Byte", "unsigned char"},
    {"Bytef", "unsigned char"},
    {"z_size_t", "size_t"},
    {"blasint", "int"},
    {"lapack_int", "int"},
    {"CBLAS_INT", "int"},
    {"CBLAS_INDEX", "size_t"},
    {"OPENBLAS_CONST", "const"},
    {"integer", "int"},
    {"real", "float"},
    {"doublereal", "double"},
    {"fftw_complex", "double complex"},
    {"fftwf_complex", "float complex"},
    {"lapack_complex_float", "float complex"},
    {"lapack_complex_double", "double complex"},
    {"gsl_complex", "double complex"},
    {"gsl_mode_t", "unsigned"},
    {"gsl_sf_result", "struct { double val; double err; }"},
    {"fftw_plan", "void *"},
    {"fftwf_plan", "void *"},
    {"div_t", "struct { int quot; int rem; }"},
    {"ldiv_t", "struct { long quot; long rem; }"},
    {"time_t", "long"},
    {"off_t", "long"},
    {"wint_t", "unsigned"},
    {"uint", "unsigned"},
};

typedef enum specifier { CHAR, SHORT, INT, LONG, SIGNED, UNSIGNED, FLOAT, DOUBLE, COMPLEX, SPECIFIER_COUNT } specifier;

static const struct {
  const char *name;
  specifier meaning;
} specifiers[] = {{"char", CHAR},        {"short", SHORT},        {"int", INT},           {"long", LONG},
                  {"signed", SIGNED},    {"__signed__", SIGNED},  {"unsigned", UNSIGNED}, {"float", FLOAT},
                  {"_Float32", FLOAT},   {"double", DOUBLE},      {"_Float64", DOUBLE},   {"complex", COMPLEX},
                  {"_Complex", COMPLEX}, {"__complex__", COMPLEX}};

/* The type that these numbers of each specifier spell, or TN_C_VOID. */
static tn_ctype combine_specifiers(const int counts[SPECIFIER_COUNT]) {
  for (int i = 0; i < SPECIFIER_COUNT; i++)
    if (counts[i] > (i == LONG ? 2 : 1)) return TN_C_VOID;
  int signs = counts[SIGNED] + counts[UNSIGNED];
  if (counts[FLOAT] || counts[DOUBLE] || counts[COMPLEX]) {
    if (signs || counts[CHAR] || counts[SHORT] || counts[INT] || counts[LONG] > counts[DOUBLE] ||
        (counts[FLOAT] && counts[DOUBLE]))
      return TN_C_VOID;
    tn_ctype real = counts[FLOAT] ? TN_C_FLOAT : TN_C_DOUBLE;
    if (counts[LONG]) real = TN_C_LONG_DOUBLE;
    return counts[COMPLEX] ? real - TN_C_FLOAT + TN_C_FLOAT_COMPLEX : real;
  }
  if (signs > 1 || counts[CHAR] + counts[SHORT] + !!counts[LONG] > 1 || (counts[CHAR] && counts[INT])) return TN_C_VOID;
  if (counts[CHAR]) return signs ? TN_C_INT8 + counts[UNSIGNED] : TN_C_CHAR;
  if (counts[SHORT]) return TN_C_INT16 + counts[UNSIGNED];
  const tn_ctype by_longs[] = {TN_C_INT32, INTEGER_CTYPE(long), TN_C_INT64};
  return by_longs[counts[LONG]] + counts[UNSIGNED];
}

static bool fail_unknown_type(tn_cparser *parser) {
  size_t at = parser->token->at;
  const char *name = tn_cparser_name(parser, "a type");
  if (!name) return false;
  for (size_t i = 0; i < TN_COUNT_OF(usual_meanings); i++)
    if (!strcmp(name, usual_meanings[i][0]))
      return TN_SYNTAX_ERROR(parser, at, "unknown type '%s'; write what it stands for, which is usually '%s'", name,
                             usual_meanings[i][1]);
  if (tn_cparser_sees(parser, "("))
    return TN_SYNTAX_ERROR(parser, at, "the return type is missing; write 'void %s(' if there is none", name);
  tn_near near = {.wrong = name};
  static const char *const keywords[] = {"const",    "struct", "stateless", "inout", "scratch",
                                         "colmajor", "unused", "status",    "owned", "resource"};
  for (size_t i = 0; i < TN_COUNT_OF(specifiers); i++) tn_near_offer(&near, specifiers[i].name);
  for (size_t i = 0; i < TN_COUNT_OF(keywords); i++)
    if (!strcmp(name, keywords[i]))
      return TN_SYNTAX_ERROR(parser, at, "'%s' has no meaning at this place", name);
    else
      tn_near_offer(&near, keywords[i]);
  for (size_t i = 0; i < TN_COUNT_OF(named_types); i++) tn_near_offer(&near, named_types[i].name);
  if (tn_cparser_sees(parser, "*"))
    return TN_SYNTAX_ERROR(parser, at, "unknown type '%s'; write what it stands for, or 'void *' if it is opaque%s",
                           name, tn_near_text(&near));
  return TN_SYNTAX_ERROR(parser, at,
                         "unknown type '%s'; write what it stands for, such as 'double', 'int', 'enum %s' or "
                         "'struct { ... }', or leave it out if it is an empty macro%s",
                         name, name, tn_near_text(&near));
}

bool tn_cparser_add_extent(tn_cparser *parser, size_t at, const tn_formula *extent, tn_cfield *own) {
  bool has_names = false;
  for (size_t i = 0; i < extent->count; i++) has_names |= extent->terms[i].kind == TN_TERM_SYMBOL;
  tn_cvalue length = {0};
  tn_fault fault = {.context = parser->s->context};
  if (has_names || !tn_formula_compute(extent, NULL, NULL, &length, &fault) || length.kind != TN_CVALUE_INTEGER ||
      length.integer <= 0)
    return TN_SYNTAX_ERROR(parser, at,
                           "the extent of a field must be a positive constant, such as '[3]'; a pointer to elements is "
                           "written '(*%s)[n]'",
                           own->name);
  if (own->rank == (own->ctype == TN_C_CHAR ? 1 : TN_MAX_EXTENTS))
    return TN_SYNTAX_ERROR(parser, at, "the field '%s' has too many extents", own->name);
  if (!tn_size_multiply(own->bytes, length.integer, &own->bytes) || own->bytes > TN_MAX_STRUCT_BYTES)
    return TN_SYNTAX_ERROR(parser, at, "a struct may have %d bytes at most", TN_MAX_STRUCT_BYTES);
  own->dims[own->rank++] = (int64_t)length.integer;
  return true;
}

bool tn_cparser_add_field(tn_cparser *parser, size_t at, tn_cfield own, const tn_clayout *member, tn_clayout *type,
                          tn_cfields *fields) {
  if (tn_cparser_sees(parser, ":"))
    return TN_SYNTAX_ERROR(parser, at, "bit-fields are not supported; write one integer that holds them all");
  if (member->ctype == TN_C_STRUCT && own.rank)
    return TN_SYNTAX_ERROR(parser, at, "an array of structs cannot be a field; write each element as a field");

  size_t offset = tn_round_up(type->size, member->alignment);
  type->size = offset + own.bytes;
  type->alignment = TN_MAX(type->alignment, member->alignment);
  if (type->size > TN_MAX_STRUCT_BYTES || fields->count + member->field_count > TN_MAX_FIELDS)
    return TN_SYNTAX_ERROR(parser, at, "a struct may have %d fields and %d bytes at most", TN_MAX_FIELDS,
                           TN_MAX_STRUCT_BYTES);
  for (size_t i = 0; i < member->field_count; i++) {
    tn_cfield field = own;
    if (member->ctype == TN_C_STRUCT) {
      field = member->fields[i];
      field.name = tn_arena_printf(parser->s, parser->arena, "%s_%s", own.name, field.name);
      if (!field.name) return false;
    }
    field.offset += offset;
    if (TN_PUSH(parser->s, fields, field)) return false;
  }
  return true;
}

/* Reads one declarator of type `member`, and adds its fields to the struct `type`. */
static bool parse_field(tn_cparser *parser, const tn_clayout *member, tn_clayout *type, tn_cfields *fields) {
  size_t at = parser->token->at;
  if (tn_cparser_sees(parser, "*") || tn_cparser_sees(parser, "(") || member->ctype == TN_C_VOID)
    return TN_SYNTAX_ERROR(
        parser, at, "a field of this struct must be a number, text or a struct; for a pointer write 'uintptr_t'");
  tn_cfield own = {.ctype = member->ctype, .bytes = member->size};
  own.name = tn_cparser_name(parser, "the name of a field");
  if (!own.name) return false;
  while (tn_cparser_accept(parser, "[")) {
    size_t extent_at = parser->token->at;
    tn_formula extent;
    if (!tn_cparser_formula(parser, &extent) || !tn_cparser_expect(parser, "]") ||
        !tn_cparser_add_extent(parser, extent_at, &extent, &own))
      return false;
  }
  return tn_cparser_add_field(parser, at, own, member, type, fields);
}

static bool parse_fields(tn_cparser *parser, tn_clayout *type, tn_cfields *fields) {
  do {
    tn_clayout member;
    if (!tn_cparser_type(parser, &member, &(bool){false})) return false;
    do {
      if (!parse_field(parser, &member, type, fields)) return false;
    } while (tn_cparser_accept(parser, ","));
    if (!tn_cparser_sees(parser, "}") && !tn_cparser_expect(parser, ";")) return false;
  } while (!tn_cparser_accept(parser, "}"));
  return true;
}

bool tn_cparser_start_struct(tn_cparser *parser, tn_clayout *type) {
  enum { DEEPEST = 8 };
  size_t at = parser->token++->at;
  parser->token += parser->token->kind == TN_CTOKEN_WORD;
  if (!tn_cparser_accept(parser, "{"))
    return TN_SYNTAX_ERROR(parser, at,
                           "the fields of this struct are unknown; write them, as in 'struct { double x; double y; }', "
                           "or write 'void *' for an opaque pointer");
  if (parser->nesting >= DEEPEST) return TN_SYNTAX_ERROR(parser, at, "structs may be nested %d deep at most", DEEPEST);
  *type = (tn_clayout){.ctype = TN_C_STRUCT, .alignment = 1};
  parser->nesting++;
  return true;
}

bool tn_cparser_end_struct(tn_cparser *parser, bool is_read, tn_clayout *type, tn_cfields *fields) {
  parser->nesting--;
  type->size = tn_round_up(type->size, type->alignment);
  type->field_count = fields->count;
  if (is_read) type->fields = tn_arena_copy(parser->s, parser->arena, fields->items, fields->count, sizeof(tn_cfield));
  tn_free(parser->s->context, fields->items);
  return type->fields != NULL;
}

static bool parse_struct(tn_cparser *parser, tn_clayout *type) {
  tn_cfields fields = {0};
  return tn_cparser_start_struct(parser, type) &&
         tn_cparser_end_struct(parser, parse_fields(parser, type, &fields), type, &fields);
}

bool tn_cparser_scalar(tn_cparser *parser, tn_ctype ctype, tn_clayout *type) {
  tn_cfield field = {.name = "", .ctype = ctype, .bytes = tn_ctypes[ctype].size};
  *type = (tn_clayout){ctype, field.bytes, tn_ctypes[ctype].alignment, 1,
                       tn_arena_copy(parser->s, parser->arena, &field, 1, sizeof field)};
  return type->fields;
}

static void accept_const(tn_cparser *parser, bool *is_const) {
  while (tn_cparser_accept(parser, "const") || tn_cparser_accept(parser, "__const")) *is_const = true;
}

static bool accept_specifier(tn_cparser *parser, int counts[SPECIFIER_COUNT]) {
  for (size_t i = 0; i < TN_COUNT_OF(specifiers); i++)
    if (tn_cparser_accept(parser, specifiers[i].name)) return ++counts[specifiers[i].meaning];
  return false;
}

static bool parse_unqualified(tn_cparser *parser, tn_clayout *type, bool *is_const) {
  size_t at = parser->token->at;
  if (tn_cparser_sees(parser, "struct")) return parse_struct(parser, type);
  if (tn_cparser_accept(parser, "union"))
    return TN_SYNTAX_ERROR(parser, at, "unions are not supported; write a struct of the member that is used");
  if (tn_cparser_accept(parser, "enum"))
    return tn_cparser_name(parser, "the name of the enum") && tn_cparser_scalar(parser, TN_C_INT32, type);
  for (size_t i = 0; i < TN_COUNT_OF(named_types); i++)
    if (tn_cparser_accept(parser, named_types[i].name)) return tn_cparser_scalar(parser, named_types[i].ctype, type);

  int counts[SPECIFIER_COUNT] = {0};
  if (!accept_specifier(parser, counts)) return fail_unknown_type(parser);
  do accept_const(parser, is_const);
  while (accept_specifier(parser, counts));
  tn_ctype ctype = combine_specifiers(counts);
  return ctype == TN_C_VOID ? TN_SYNTAX_ERROR(parser, at, "these words make no type of C's")
                            : tn_cparser_scalar(parser, ctype, type);
}

bool tn_cparser_type(tn_cparser *parser, tn_clayout *type, bool *is_const) {
  accept_const(parser, is_const);
  if (!parse_unqualified(parser, type, is_const)) return false;
  accept_const(parser, is_const);
  return true;
}
