/* --header: a prototype's names are looked up in the header, and what then stands there is compared with it. The
 * compiler tells what each word is by whether a line that uses it as a type, or as a constant, compiles. */
#include "header.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static cli_words headers, folders, definitions;

const cli_option header_options[] = {
    {"--header", "FILE", CLI_LIST, &headers, .help = "a C header that declares the functions"},
    {"-I", "DIR", CLI_LIST, &folders, .help = "look for headers here too"},
    {"-D", "NAME[=VALUE]", CLI_LIST, &definitions, .help = "define a macro for them"},
    {0}};

static void add_flags(cli_words *flags, const char *flag, cli_words values) {
  for (size_t i = 0; i < values.count; i++) {
    flags->items[flags->count++] = flag;
    flags->items[flags->count++] = values.items[i];
  }
}

tn_status header_open(tn_scope *s, c_unit *unit, const char *last, const char *lines) {
  cli_words flags = {0, unit_keep(calloc(2 * (headers.count + folders.count + definitions.count + 1), sizeof(char *)))};
  add_flags(&flags, "-I", folders);
  add_flags(&flags, "-D", definitions);
  size_t first_header = flags.count;
  add_flags(&flags, "-include", headers);
  add_flags(&flags, "-include", (cli_words){last != NULL, &last});
  *unit = (c_unit){0};
  /* The compiler writes each name into an #include line. */
  for (size_t i = first_header; i < flags.count; i++)
    if (strpbrk(flags.items[i], "\"\r\n")) {
      tn_fail(s, TN_INVALID_ARGUMENT, "the header '%s' has a quote or a line end in its name", flags.items[i]);
      return TN_INVALID_ARGUMENT;
    }
  return unit_open(s, unit, flags, lines);
}

/* A word, a literal or a mark of a prototype. */
typedef struct token {
  const char *start, *end;
  const char *text;
  bool is_word;
  bool is_in_formula, is_type;
  size_t line; /* the first of its two probes, or 0 */
} token;

typedef struct tokens {
  size_t count;
  token *items; /* with two blank ones at each end */
} tokens;

static bool is_word_byte(char byte) { return isalnum((unsigned char)byte) || byte == '_'; }

static const char *skip_blanks(const char *at) {
  for (;;) {
    while (isspace((unsigned char)*at)) at++;
    if (!strncmp(at, "//", 2))
      at += strcspn(at, "\n");
    else if (!strncmp(at, "/*", 2) && strstr(at + 2, "*/"))
      at = strstr(at + 2, "*/") + 2;
    else
      return at;
  }
}

static const char *end_of_token(const char *at) {
  const char *end = at + 1;
  if (*at == '"' || *at == '\'') {
    while (*end && *end != *at) end += *end == '\\' && end[1] ? 2 : 1;
    return end + (*end != 0);
  }
  while (is_word_byte(*at) && (is_word_byte(*end) || (isdigit((unsigned char)*at) && *end == '.'))) end++;
  return end;
}

static bool is(const token *t, const char *words) {
  size_t length = strlen(t->text);
  for (const char *at = words; length && (at = strstr(at, t->text)); at++)
    if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

/* "struct tag" is one word, unless its fields follow. */
static tokens split(const char *prototype) {
  size_t most = strlen(prototype) + 4;
  tokens all = {0, unit_keep(calloc(most, sizeof(token)))};
  for (size_t i = 0; i < most; i++) all.items[i].text = "";
  all.items += 2;
  for (const char *at = skip_blanks(prototype); *at;) {
    const char *end = end_of_token(at);
    token t = {at, end, unit_text("%.*s", (int)(end - at), at),
               .is_word = is_word_byte(*at) && !isdigit((unsigned char)*at)};
    at = skip_blanks(end);
    token *last = &all.items[all.count] - 1;
    if (t.is_word && is(last, "struct") && *at != '{')
      *last = (token){last->start, end, unit_text("struct %s", t.text), .is_word = true};
    else
      all.items[all.count++] = t;
  }
  return all;
}

/* Formulas stand in brackets, in `status(...)`, and after '=' unless a handle's function does. */
static void mark_formulas(tokens all) {
  int depth = 0, formula_depth = -1;
  for (token *t = all.items; t < all.items + all.count; t++) {
    depth += is(t, "( [ {") - is(t, ") ] }");
    if (depth < formula_depth || (depth == formula_depth && is(t, ", ;"))) formula_depth = -1;
    bool is_handle = t[1].is_word && is(t + 2, "(") && !is(t + 1, "min max strlen");
    if (formula_depth < 0 && (is(t, "[") || (is(t, "(") && is(t - 1, "status")) || (is(t, "=") && !is_handle)))
      formula_depth = depth;
    t->is_in_formula = formula_depth >= 0;
  }
}

static void mark_types(tokens all) {
  int braces = 0;
  bool is_in_order = false;
  for (token *t = all.items; t < all.items + all.count; t++) {
    braces += is(t, "{") - is(t, "}");
    is_in_order = (is_in_order && !is(t, ")")) || (is(t, "(") && is(t - 1, "as > owned resource"));
    if (!t->is_word || t->is_in_formula || is_in_order || is(t - 1, "enum struct")) continue;
    bool is_unnamed = !braces && is(t + 1, ", ) [ =") && is(t - 1, "( , const");
    t->is_type = t[1].is_word || is(t + 1, "* &") || (is(t + 1, "(") && is(t + 2, "*")) || is_unnamed;
  }
}

static bool may_be_of_header(tokens all, const token *t) {
  if (!t->is_word || is_standard_type(t->text) ||
      is(t, "void bool _Bool char short int long signed unsigned float double complex _Complex const volatile restrict "
            "struct enum union extern static inline stateless inout scratch colmajor unused resource status owned as "
            "true false NULL nullptr INFINITY NAN"))
    return false;
  if (!t->is_in_formula) return t->is_type;
  for (const token *name = all.items; name < all.items + all.count; name++)
    if (!name->is_in_formula && !name->is_type && !strcmp(name->text, t->text)) return false;
  return !is(t - 1, "@") && !is(t + 1, "(");
}

static const char *write_probes(tokens all) {
  char *text;
  size_t length, line = 1;
  FILE *file = must_have(open_memstream(&text, &length));
  for (token *t = all.items; t < all.items + all.count; t++) {
    if (!may_be_of_header(all, t)) continue;
    t->line = line;
    if (t->is_in_formula)
      fprintf(file, "static const __auto_type tenon_%zu = %s;\n\n", line, t->text);
    else
      fprintf(file, "typedef %s float tenon_%zu;\ntypedef %s tenon_%zu;\n", t->text, line, t->text, line + 1);
    line += 2;
  }
  return unit_keep(fclose(file) == 0 ? text : NULL);
}

static bool find_probe(const c_unit *unit, int kind, size_t line, c_cursor *found) {
  return !unit->has_error[line] && unit_find(unit, kind, unit_text("tenon_%zu", line), found);
}

static const char *quoted(const char *text) {
  char *literal = unit_keep(calloc(4 * strlen(text) + 3, 1)), *end = literal;
  *end++ = '"';
  for (; *text; text++) {
    bool is_plain = isprint((unsigned char)*text) && *text != '"' && *text != '\\';
    end += snprintf(end, 5, is_plain ? "%c" : "\\%03o", (unsigned char)*text);
  }
  *end = '"';
  return literal;
}

static const char *spell_real(double real) {
  if (isnan(real)) return "NAN";
  if (isinf(real)) return real > 0 ? "INFINITY" : "-INFINITY";
  return unit_text("%#.17g", real);
}

static const char *constant_for(const c_unit *unit, const token *t) {
  enum { INTEGER = 1, REAL = 2, STRING = 4 };
  c_cursor probe;
  void *value = find_probe(unit, C_VARIABLE_DECL, t->line, &probe) ? clang.Cursor_Evaluate(probe) : NULL;
  if (!value) return NULL;
  c_type type = clang.getCursorType(probe);
  int kind = clang.EvalResult_getKind(value);
  const char *text = NULL;
  if (kind == INTEGER) text = unit_text(c_is_unsigned(type) ? "%llu" : "%lld", clang.EvalResult_getAsLongLong(value));
  if (kind == REAL) text = spell_real(clang.EvalResult_getAsDouble(value));
  if (kind == STRING) text = quoted(clang.EvalResult_getAsStr(value));
  clang.EvalResult_dispose(value);
  return text;
}

static bool is_object(tokens all, const token *t) {
  for (; t >= all.items && !is(t, ", ;"); t--)
    if (is(t, "owned resource status unused")) return true;
  return false;
}

static const char *type_for(const c_unit *unit, tokens all, const token *t) {
  c_cursor probe;
  /* A macro that is empty, or a qualifier, leaves room for another type. */
  if (find_probe(unit, C_TYPEDEF_DECL, t->line, &probe))
    return c_is_const(clang.getTypedefDeclUnderlyingType(probe)) ? "const" : "";
  if (!find_probe(unit, C_TYPEDEF_DECL, t->line + 1, &probe)) return NULL;
  c_type type = clang.getTypedefDeclUnderlyingType(probe);
  bool has_star = is(t + 1, "*") || (is(t + 1, "const") && is(t + 2, "*"));
  bool is_opaque = c_is_function(type) || (c_kind(type) == C_RECORD && (!is_plain_struct(type) || is_object(all, t)));
  if (has_star && is_opaque) return "void";
  if (c_kind(type) == C_RECORD && !c_size(type)) return NULL;
  return unit_text("%s%s", c_is_const(type) ? "const " : "", spell_type(type));
}

static char *resolve(const c_unit *unit, const char *prototype, tokens all) {
  char *text;
  size_t length;
  FILE *file = must_have(open_memstream(&text, &length));
  for (const token *t = all.items; t < all.items + all.count; t++) {
    if (!t->line) continue;
    const char *meaning = t->is_in_formula ? constant_for(unit, t) : type_for(unit, all, t);
    if (!meaning) continue;
    fprintf(file, "%.*s%s", (int)(t->start - prototype), prototype, meaning);
    prototype = t->end;
  }
  fputs(prototype, file);
  return must_have(fclose(file) == 0 ? text : NULL);
}

/* A function that releases something is often the C library's, whose header need not be given. */
static tn_status compare_all(tn_scope *s, const c_unit *unit, const char *prototype, bool must_be_declared) {
  const tn_host *host = tn_host_declare(s, prototype);
  const tn_declared *first = host ? tn_host_declarations(s, host) : NULL;
  if (!first) return failure(s);
  for (const tn_declared *function = first; function; function = function->next) {
    c_cursor declaration;
    if ((function != first || !must_be_declared) && !unit_find(unit, C_FUNCTION_DECL, function->name, &declaration)) {
      if (function == first) report("warning: the header declares no function '%s', so it is not checked", first->name);
      continue;
    }
    TN_TRY(unit_require_function(s, unit, function->name, &declaration));
    TN_TRY(header_compare(s, function, declaration));
  }
  return TN_OK;
}

char *header_apply(tn_scope *s, const char *prototype, bool must_be_declared) {
  enum { LONGEST = 1 << 15 }; /* the library refuses a longer one */
  if (!headers.count && (folders.count || definitions.count)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "-I and -D need --header FILE");
    return NULL;
  }
  if (!headers.count || strlen(prototype) > LONGEST) return format_text("%s", prototype);
  tokens all = split(prototype);
  mark_formulas(all);
  mark_types(all);
  c_unit unit;
  char *resolved = header_open(s, &unit, NULL, write_probes(all)) == TN_OK ? resolve(&unit, prototype, all) : NULL;
  if (resolved && compare_all(s, &unit, resolved, must_be_declared) != TN_OK) {
    free(resolved);
    resolved = NULL;
  }
  unit_close(&unit);
  return resolved;
}
