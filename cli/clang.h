/* The part of libclang's stable C interface that reads a header. The library is loaded when one is first read, so
 * neither building Tenon nor any other use of it needs libclang. */
#ifndef TENON_CLI_CLANG_H
#define TENON_CLI_CLANG_H

#include "commands.h"

typedef struct c_string {
  const void *data;
  unsigned flags;
} c_string;

typedef struct c_cursor {
  int kind, extra;
  const void *data[3];
} c_cursor;

typedef struct c_type {
  int kind;
  void *data[2];
} c_type;

typedef struct c_location {
  const void *data[2];
  unsigned number;
} c_location;

typedef struct c_source {
  const char *name, *text;
  unsigned long length;
} c_source;

enum { C_UNION_DECL = 3, C_FUNCTION_DECL = 8, C_VARIABLE_DECL = 9, C_PARAMETER_DECL = 10, C_TYPEDEF_DECL = 20 };
enum { C_CONTINUE = 1 };
enum {
  C_INVALID = 0,
  C_VOID = 2,
  C_BOOL = 3,
  C_CHAR_U = 4,
  C_ULONGLONG = 11, /* the unsigned ones lie between these two */
  C_CHAR_S = 13,
  C_LONGLONG = 19,
  C_FLOAT = 21,
  C_LONG_DOUBLE = 23,
  C_COMPLEX = 100,
  C_POINTER = 101,
  C_RECORD = 105,
  C_ENUM = 106,
  C_OLD_FUNCTION = 110,
  C_FUNCTION = 111,
  C_ARRAY = 112,
  C_OPEN_ARRAY = 114,
  C_VARIABLE_ARRAY = 115
};

/* Each is "clang_NAME" there. */
#define CLANG_FUNCTIONS(F)                                                                                             \
  F(void *, createIndex, int, int)                                                                                     \
  F(void, disposeIndex, void *)                                                                                        \
  F(void, toggleCrashRecovery, unsigned)                                                                               \
  F(void *, parseTranslationUnit, void *, const char *, const char *const *, int, c_source *, unsigned, unsigned)      \
  F(void, disposeTranslationUnit, void *)                                                                              \
  F(c_cursor, getTranslationUnitCursor, void *)                                                                        \
  F(unsigned, getNumDiagnostics, void *)                                                                               \
  F(void *, getDiagnostic, void *, unsigned)                                                                           \
  F(int, getDiagnosticSeverity, void *)                                                                                \
  F(c_location, getDiagnosticLocation, void *)                                                                         \
  F(c_string, getDiagnosticSpelling, void *)                                                                           \
  F(void, disposeDiagnostic, void *)                                                                                   \
  F(void, getExpansionLocation, c_location, void **, unsigned *, unsigned *, unsigned *)                               \
  F(c_string, getFileName, void *)                                                                                     \
  F(const char *, getCString, c_string)                                                                                \
  F(void, disposeString, c_string)                                                                                     \
  F(unsigned, visitChildren, c_cursor, int (*)(c_cursor, c_cursor, void *), void *)                                    \
  F(unsigned, Type_visitFields, c_type, int (*)(c_cursor, void *), void *)                                             \
  F(c_string, getCursorSpelling, c_cursor)                                                                             \
  F(c_type, getCursorType, c_cursor)                                                                                   \
  F(c_type, getTypedefDeclUnderlyingType, c_cursor)                                                                    \
  F(long long, Cursor_getOffsetOfField, c_cursor)                                                                      \
  F(unsigned, Cursor_isBitField, c_cursor)                                                                             \
  F(void *, Cursor_Evaluate, c_cursor)                                                                                 \
  F(int, EvalResult_getKind, void *)                                                                                   \
  F(long long, EvalResult_getAsLongLong, void *)                                                                       \
  F(double, EvalResult_getAsDouble, void *)                                                                            \
  F(const char *, EvalResult_getAsStr, void *)                                                                         \
  F(void, EvalResult_dispose, void *)                                                                                  \
  F(c_string, getTypeSpelling, c_type)                                                                                 \
  F(c_cursor, getTypeDeclaration, c_type)                                                                              \
  F(c_type, getCanonicalType, c_type)                                                                                  \
  F(c_type, getPointeeType, c_type)                                                                                    \
  F(c_type, getElementType, c_type)                                                                                    \
  F(c_type, getResultType, c_type)                                                                                     \
  F(c_type, getArgType, c_type, unsigned)                                                                              \
  F(int, getNumArgTypes, c_type)                                                                                       \
  F(long long, getArraySize, c_type)                                                                                   \
  F(long long, Type_getSizeOf, c_type)                                                                                 \
  F(unsigned, isConstQualifiedType, c_type)                                                                            \
  F(unsigned, isFunctionTypeVariadic, c_type)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares */
#define CLANG_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
extern struct clang_functions { CLANG_FUNCTIONS(CLANG_MEMBER) } clang;

typedef struct c_cursors {
  size_t count;
  c_cursor *items;
} c_cursors;

/* Headers as read, with some lines of C after them. One unit is open at a time; all texts and lists that the functions
 * below give last until it is closed. Close it also if opening fails. */
typedef struct c_unit {
  void *index, *parsed;
  bool *has_error; /* for each of those lines, from 1 */
} c_unit;

/* `flags` are the compiler's. Only an error in the headers fails. */
tn_status unit_open(tn_scope *s, c_unit *unit, cli_words flags, const char *lines);
void unit_close(c_unit *unit);

/* Has a block of malloc's freed with the unit. */
void *unit_keep(void *block) __attribute__((returns_nonnull));
#define unit_text(...) ((const char *)unit_keep(format_text(__VA_ARGS__)))

/* Finds the last declaration of that kind and name. */
bool unit_find(const c_unit *unit, int kind, const char *name, c_cursor *found);

/* As unit_find, for a function whose parameters are declared; fails, with a near name, if there is none. */
tn_status unit_require_function(tn_scope *s, const c_unit *unit, const char *name, c_cursor *found);

c_cursors c_children(c_cursor parent, int kind);
c_cursors c_fields(c_type record);
const char *c_name(c_cursor cursor);
const char *c_spelling(c_type type);

static inline int c_kind(c_type type) { return clang.getCanonicalType(type).kind; }
static inline bool c_is_const(c_type type) { return clang.isConstQualifiedType(clang.getCanonicalType(type)); }
static inline bool c_is_array(c_type type) {
  return c_kind(type) == C_ARRAY || c_kind(type) == C_OPEN_ARRAY || c_kind(type) == C_VARIABLE_ARRAY;
}
static inline bool c_is_function(c_type type) { return c_kind(type) == C_FUNCTION || c_kind(type) == C_OLD_FUNCTION; }
static inline bool c_is_char(c_type type) { return c_kind(type) == C_CHAR_S || c_kind(type) == C_CHAR_U; }
static inline bool c_is_unsigned(c_type type) { return c_kind(type) > C_CHAR_U && c_kind(type) <= C_ULONGLONG; }
static inline bool c_is_signed(c_type type) { return c_kind(type) > C_CHAR_S && c_kind(type) <= C_LONGLONG; }
static inline bool c_is_real(c_type type) { return c_kind(type) >= C_FLOAT && c_kind(type) <= C_LONG_DOUBLE; }
bool c_is_struct(c_type type);

/* In bytes; 0 if that is not known. */
size_t c_size(c_type type);

/* What a pointer points to, or an element of an array or a complex number; with its own name if it has one. */
c_type c_inner(c_type type);

#endif
