#include "clang.h"

#include <dlfcn.h>
#include <string.h>

struct clang_functions clang;

#define OWN_FILE "<prototype>.c"
enum { OLDEST_VERSION = 11, NEWEST_VERSION = 40, ERROR_SEVERITY = 3, SKIP_FUNCTION_BODIES = 0x40 };

static struct {
  size_t count;
  void **items;
} blocks;

void *unit_keep(void *block) {
  if (blocks.count % 256 == 0)
    blocks.items = must_have(realloc((void *)blocks.items, (blocks.count + 256) * sizeof(void *)));
  blocks.items[blocks.count] = must_have(block);
  return blocks.items[blocks.count++];
}

/* Distributions put the version in the name. */
static void *open_installed(void) {
  void *library = dlopen("libclang.so", RTLD_NOW | RTLD_LOCAL);
  for (int version = NEWEST_VERSION; !library && version >= OLDEST_VERSION; version--) {
    const char *names[] = {unit_text("libclang-%d.so.1", version), unit_text("libclang-%d.so.%d", version, version),
                           unit_text("libclang.so.%d", version), unit_text("libclang.so.%d.1", version)};
    for (size_t i = 0; !library && i < TN_COUNT_OF(names); i++) library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

static tn_status load(tn_scope *s) {
  static bool is_loaded;
  if (is_loaded) return TN_OK;
  const char *chosen = getenv("TENON_LIBCLANG");
  if (chosen && !*chosen) chosen = NULL;
  void *library = chosen ? dlopen(chosen, RTLD_NOW | RTLD_LOCAL) : open_installed();
  if (!library && chosen)
    return tn_fail(s, TN_NOT_FOUND, "cannot load the C compiler's library TENON_LIBCLANG: %s", dlerror());
  if (!library)
    return tn_fail(s, TN_NOT_FOUND,
                   "reading a header needs the C compiler's library libclang, which was not found; install the package "
                   "clang or libclang1, or set TENON_LIBCLANG to its path");
#define CLANG_ROW(result, name, ...) {"clang_" #name, &clang.name},
  static const struct {
    const char *name;
    void *place;
  } functions[] = {CLANG_FUNCTIONS(CLANG_ROW)};
  for (size_t i = 0; i < TN_COUNT_OF(functions); i++) {
    void *code = dlsym(library, functions[i].name);
    if (!code) return tn_fail(s, TN_UNSUPPORTED, "'%s' has no %s", chosen ? chosen : "libclang", functions[i].name);
    memcpy(functions[i].place, (const void *)&code, sizeof code);
  }
  is_loaded = true;
  return TN_OK;
}

static const char *take_text(c_string string) {
  const char *bytes = clang.getCString(string), *text = unit_text("%s", bytes ? bytes : "");
  clang.disposeString(string);
  return text;
}

static tn_status note_error(tn_scope *s, c_unit *unit, size_t line_count, void *diagnostic) {
  if (clang.getDiagnosticSeverity(diagnostic) < ERROR_SEVERITY) return TN_OK;
  void *file;
  unsigned line;
  clang.getExpansionLocation(clang.getDiagnosticLocation(diagnostic), &file, &line, NULL, NULL);
  const char *path = take_text(clang.getFileName(file)), *message = take_text(clang.getDiagnosticSpelling(diagnostic));
  if (!*path)
    return tn_fail(s, TN_INVALID_ARGUMENT, "cannot read the header: %s; -I adds a folder to look in", message);
  if (strcmp(path, OWN_FILE) != 0 || line < 2)
    return tn_fail(s, TN_INVALID_ARGUMENT, "cannot read the header: %s:%u: %s", path, line, message);
  if (line - 1 <= line_count) unit->has_error[line - 1] = true;
  return TN_OK;
}

tn_status unit_open(tn_scope *s, c_unit *unit, cli_words flags, const char *lines) {
  *unit = (c_unit){0};
  TN_TRY(load(s));
  static const char *const fixed[] = {"-xc", "-D_GNU_SOURCE", "-ferror-limit=0", "-fno-spell-checking"};
  size_t count = TN_COUNT_OF(fixed) + flags.count, line_count = 1;
  const char **arguments = unit_keep(calloc(count, sizeof(char *)));
  for (size_t i = 0; i < count; i++)
    arguments[i] = i < TN_COUNT_OF(fixed) ? fixed[i] : flags.items[i - TN_COUNT_OF(fixed)];
  for (const char *end = lines; (end = strchr(end, '\n')); end++) line_count++;
  unit->has_error = unit_keep(calloc(line_count + 1, sizeof(bool)));

  /* The first line shows a header that ends in the middle of a declaration. */
  const char *text = unit_text("_Static_assert(1, \"\");\n%s", lines);
  unit->index = clang.createIndex(0, 0);
  clang.toggleCrashRecovery(0); /* or its signal handlers would take the place of the command's */
  unit->parsed = clang.parseTranslationUnit(unit->index, OWN_FILE, arguments, (int)count,
                                            &(c_source){OWN_FILE, text, strlen(text)}, 1, SKIP_FUNCTION_BODIES);
  if (!unit->parsed) return tn_fail(s, TN_INVALID_ARGUMENT, "libclang cannot read the header");
  tn_status status = TN_OK;
  for (unsigned i = 0; status == TN_OK && i < clang.getNumDiagnostics(unit->parsed); i++) {
    void *diagnostic = clang.getDiagnostic(unit->parsed, i);
    status = note_error(s, unit, line_count, diagnostic);
    clang.disposeDiagnostic(diagnostic);
  }
  return status;
}

void unit_close(c_unit *unit) {
  if (unit->parsed) clang.disposeTranslationUnit(unit->parsed);
  if (unit->index) clang.disposeIndex(unit->index);
  while (blocks.count) free(blocks.items[--blocks.count]);
  free((void *)blocks.items);
  blocks.items = NULL;
}

typedef struct gathering {
  c_cursors found;
  int kind;         /* 0 for any */
  const char *name; /* NULL for any */
} gathering;

static int gather(c_cursor cursor, void *user) {
  gathering *g = user;
  if (g->kind && cursor.kind != g->kind) return C_CONTINUE;
  c_string name = clang.getCursorSpelling(cursor);
  bool is_wanted = !g->name || !strcmp(clang.getCString(name), g->name);
  clang.disposeString(name);
  if (!is_wanted) return C_CONTINUE;
  if (g->found.count % 64 == 0)
    g->found.items = must_have(realloc(g->found.items, (g->found.count + 64) * sizeof cursor));
  g->found.items[g->found.count++] = cursor;
  return C_CONTINUE;
}

static int gather_child(c_cursor cursor, c_cursor parent, void *user) {
  (void)parent;
  return gather(cursor, user);
}

static c_cursors kept(c_cursors cursors) {
  if (cursors.items) unit_keep(cursors.items);
  return cursors;
}

static c_cursors children_named(c_cursor parent, int kind, const char *name) {
  gathering g = {.kind = kind, .name = name};
  clang.visitChildren(parent, gather_child, &g);
  return kept(g.found);
}

c_cursors c_children(c_cursor parent, int kind) { return children_named(parent, kind, NULL); }

c_cursors c_fields(c_type record) {
  gathering g = {0};
  clang.Type_visitFields(clang.getCanonicalType(record), gather, &g);
  return kept(g.found);
}

bool unit_find(const c_unit *unit, int kind, const char *name, c_cursor *found) {
  c_cursors all = children_named(clang.getTranslationUnitCursor(unit->parsed), kind, name);
  if (all.count) *found = all.items[all.count - 1];
  return all.count;
}

tn_status unit_require_function(tn_scope *s, const c_unit *unit, const char *name, c_cursor *found) {
  if (unit_find(unit, C_FUNCTION_DECL, name, found)) {
    if (c_kind(clang.getCursorType(*found)) == C_FUNCTION) return TN_OK;
    return tn_fail(s, TN_UNSUPPORTED, "the header declares '%s' without its parameters", name);
  }
  c_cursors all = c_children(clang.getTranslationUnitCursor(unit->parsed), C_FUNCTION_DECL);
  cli_nearest nearest = {.wrong = name};
  for (size_t i = 0; i < all.count; i++) nearest_offer(&nearest, c_name(all.items[i]));
  return tn_fail(s, TN_NOT_FOUND, "the header declares no function '%s'%s", name,
                 nearest.best ? unit_text("; did you mean '%s'?", nearest.best) : "");
}

const char *c_name(c_cursor cursor) { return take_text(clang.getCursorSpelling(cursor)); }
const char *c_spelling(c_type type) { return take_text(clang.getTypeSpelling(type)); }

bool c_is_struct(c_type type) {
  return c_kind(type) == C_RECORD && clang.getTypeDeclaration(clang.getCanonicalType(type)).kind != C_UNION_DECL;
}

size_t c_size(c_type type) {
  long long size = c_is_function(type) ? 0 : clang.Type_getSizeOf(clang.getCanonicalType(type));
  return size > 0 ? (size_t)size : 0;
}

c_type c_inner(c_type type) {
  c_type (*step)(c_type) = c_kind(type) == C_POINTER ? clang.getPointeeType : clang.getElementType;
  c_type inner = step(type);
  return inner.kind != C_INVALID ? inner : step(clang.getCanonicalType(type));
}
