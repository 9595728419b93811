/* The contexts that the targets run on, and the checks that they share. */
#include "executor/base/memory.h"
#include "tests/fuzz/fuzz.h"
#include <ftw.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HELD_BYTES = 256 << 20, MOST_SCRIBBLED_BYTES = 1 << 16 };

static const fuzz_target targets[] = {
    {"prototype", .function = fuzz_prototype},
    {"graph", .function = fuzz_graph},
    {"text_graph", .function = fuzz_graph},
    {"onnx", .function = fuzz_graph},
    {"flow", .function = fuzz_flow},
    {"saved_model", .function = fuzz_saved_model},
    {"checkpoint", .function = fuzz_checkpoint},
    {"example", .function = fuzz_example},
    {"npy", .function = fuzz_npy},
    {"csv", .function = fuzz_csv},
    {"literal", .function = fuzz_literal},
    {"wav", .function = fuzz_wav},
    {"image", fuzz_image, .prepare = require_image_ops},
    {"recording", .function = fuzz_recording},
    {"stream", .function = fuzz_stream},
    {"ops", fuzz_ops, .prepare = require_engines},
    {"layers", fuzz_layers, require_engines, .has_threads = true},
};

enum { LEVELS = 3 };

char fuzz_subject[32];
static tn_context *contexts[2 * LEVELS]; /* one for each level of vector code, and then those with threads */
static size_t level;
static atomic_size_t held_bytes;
static char folder[PATH_MAX / 2];

const fuzz_target *fuzz_find(const char *name) {
  for (size_t i = 0; i < TN_COUNT_OF(targets); i++)
    if (!strcmp(targets[i].name, name)) return &targets[i];
  return NULL;
}

void fuzz_fail(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s:%d: broken promise: %s", file, line, fuzz_subject);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  abort();
}

/* New blocks get changing contents, so that a result made from memory that nobody wrote differs between runs. */
static void *reallocate(void *block, size_t size, void *user) {
  (void)user;
  static _Thread_local uint8_t scribble;
  size_t old_size = block ? malloc_usable_size(block) : 0;
  if (size > MOST_HELD_BYTES || held_bytes - old_size + size > MOST_HELD_BYTES) return NULL;
  held_bytes -= old_size;
  if (!size) {
    free(block);
    return NULL;
  }
  char *grown = realloc(block, size);
  require(grown, "the machine has no memory left");
  held_bytes += malloc_usable_size(grown);
  if (size > old_size) {
    scribble += 37;
    memset(grown + old_size, scribble, TN_MIN(size - old_size, MOST_SCRIBBLED_BYTES));
  }
  return grown;
}

static void read_warning(const char *message, void *user) {
  (void)user;
  touch_text(message);
}

static void free_contexts(void) {
  for (size_t i = 0; i < TN_COUNT_OF(contexts); i++) {
    tn_context_free(contexts[i]);
    contexts[i] = NULL;
  }
}

static tn_context *new_context(const fuzz_target *target, int threads) {
  tn_context_options options = {.size = sizeof options,
                                .threads = threads,
                                .vectors = (tn_vectors)(TN_VECTORS_PORTABLE + level),
                                .reallocate = reallocate,
                                .log = read_warning,
                                .max_bytes = 1 << 18,
                                .max_nodes = 2000};
  tn_context *context = tn_context_new(&options);
  tn_scope *s = tn_scope_new(context);
  if (s && target->prepare) target->prepare(s);
  tn_scope_free(s);
  return context;
}

tn_context *fuzz_threaded_context(void) { return contexts[LEVELS + level]; }

void fuzz_run(const fuzz_target *target, const uint8_t *bytes, size_t length) {
  level = length ? bytes[0] % LEVELS : 0;
  if (!contexts[level]) contexts[level] = new_context(target, 1);
  if (target->has_threads && !contexts[LEVELS + level]) contexts[LEVELS + level] = new_context(target, 3);
  size_t held_before = held_bytes;
  tn_scope *s = tn_scope_new(contexts[level]);
  require(s, "there is no context");
  target->function(s, bytes, length);
  tn_scope_free(s);
  if (held_bytes == held_before) return;
  free_contexts(); /* their own tables may have grown */
  require(held_bytes == 0, "%zu bytes were never freed", (size_t)held_bytes);
}

bool went_well(tn_scope *s, bool succeeded) {
  require(succeeded || (tn_error_code(s) != TN_OK && *tn_error_message(s)), "a call failed with no error");
  touch_text(tn_error_message(s));
  return succeeded;
}

bool met_limit(const tn_scope *s) {
  tn_status code = tn_error_code(s);
  return code == TN_LIMIT_EXCEEDED || code == TN_OUT_OF_MEMORY || code == TN_DEADLINE_EXCEEDED;
}

static void touch_bytes(const void *bytes, size_t length) {
  volatile const uint8_t *at = bytes;
  if (length) {
    (void)at[0];
    (void)at[length - 1];
  }
}

void touch_text(const char *text) {
  require(text, "a text is NULL");
  touch_bytes(text, strlen(text) + 1);
}

void touch_tensor(const tn_tensor *tensor) {
  const uint8_t *data = tn_tensor_data(tensor);
  size_t count = tn_tensor_count(tensor);
  tn_dtype dtype = tn_tensor_dtype(tensor);
  require(data, "a result is not concrete");
  touch_bytes(data, count * tn_dtype_size(dtype));
  for (size_t i = 0; dtype == TN_BOOL && i < count; i++) require(data[i] <= 1, "a bool is %d", data[i]);
  for (size_t i = 0; dtype == TN_STRING && i < count; i++) {
    tn_string string = ((const tn_string *)data)[i];
    require(string.bytes && string.bytes[string.length] == 0, "no NUL follows a string");
  }
}

bool fits_spec(const tn_tensor *tensor, const tn_tensor *spec) {
  tn_shape shape = tn_tensor_shape(tensor), allowed = tn_tensor_shape(spec);
  if (tn_tensor_dtype(tensor) != tn_tensor_dtype(spec)) return false;
  if (allowed.rank == TN_UNKNOWN) return true;
  if (allowed.rank != shape.rank) return false;
  for (int i = 0; i < shape.rank; i++)
    if (allowed.dims[i] != TN_UNKNOWN && allowed.dims[i] != shape.dims[i]) return false;
  return true;
}

bool numbers_agree(double a, double b) { return (a == b && !signbit(a) == !signbit(b)) || (isnan(a) && isnan(b)); }

static bool elements_agree(const tn_tensor *a, const tn_tensor *b, size_t i) {
  const void *x = tn_tensor_data(a), *y = tn_tensor_data(b);
  const tn_string *first = x, *second = y;
  switch (tn_tensor_dtype(a)) {
  case TN_RESOURCE:
  case TN_VARIANT: return true;
  case TN_STRING:
    return first[i].length == second[i].length && !memcmp(first[i].bytes, second[i].bytes, first[i].length);
  case TN_INT64:
  case TN_UINT64: return ((const uint64_t *)x)[i] == ((const uint64_t *)y)[i];
  case TN_COMPLEX64:
    if (!numbers_agree(((const float *)x)[2 * i + 1], ((const float *)y)[2 * i + 1])) return false;
    break;
  case TN_COMPLEX128:
    if (!numbers_agree(((const double *)x)[2 * i + 1], ((const double *)y)[2 * i + 1])) return false;
    break;
  default: break;
  }
  return numbers_agree(tn_tensor_number(a, i), tn_tensor_number(b, i));
}

bool tensors_agree(const tn_tensor *a, const tn_tensor *b) {
  if (!fits_spec(a, b) || !fits_spec(b, a)) return false;
  for (size_t i = 0; i < tn_tensor_count(a); i++)
    if (!elements_agree(a, b, i)) return false;
  return true;
}

const char *fuzz_path(const char *name) {
  static char paths[4][PATH_MAX];
  static size_t turn;
  if (!*folder) {
    snprintf(folder, sizeof folder, "%s/tenon-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    require(mkdtemp(folder), "cannot make a scratch folder");
  }
  char *path = paths[turn++ % TN_COUNT_OF(paths)];
  snprintf(path, PATH_MAX, "%s/%s", folder, name);
  return path;
}

void fuzz_write(const char *name, const void *bytes, size_t length) {
  FILE *file = fopen(fuzz_path(name), "wb");
  require(file && (!length || fwrite(bytes, 1, length, file) == length) && !fclose(file), "cannot write %s", name);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
  (void)info;
  (void)kind;
  (void)walk;
  return remove(path);
}

void fuzz_remove(const char *name) { nftw(fuzz_path(name), remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

uint8_t *fuzz_copy(const uint8_t *bytes, size_t length) {
  uint8_t *copy = malloc(length + !length);
  require(copy, "the machine has no memory left");
  return length ? memcpy(copy, bytes, length) : copy;
}

void fuzz_finish(void) {
  if (*folder) fuzz_remove("");
  *folder = 0;
  free_contexts();
}
