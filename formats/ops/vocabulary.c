/* Filling a table from the lines of a text file. */
#include "formats/file.h"
#include "formats/ops/register.h"
#include "ops/lookup/lookup.h"
#include "ops/strings/strings.h"
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };

static tn_status check_vocabulary(tn_call *call) {
  TN_REQUIRE(call, tn_call_int(call, "key_index") >= WHOLE_LINE && tn_call_int(call, "value_index") >= WHOLE_LINE,
             "key_index and value_index must be a column, -1 for the line's number, or -2 for the whole line");
  TN_REQUIRE(call, tn_call_int(call, "vocab_size") >= -1, "vocab_size must be at least -1");
  TN_REQUIRE(call, tn_call_string(call, "delimiter").length == 1, "the delimiter must be one byte");
  return tn_require_rank(call, 1, 0);
}

static bool is_file_inside(const char *folder, const char *path, char *real) {
  struct stat facts;
  size_t length = strlen(folder);
  return length && realpath(path, real) && !strncmp(real, folder, length) && (length == 1 || real[length] == '/') &&
         stat(real, &facts) == 0 && S_ISREG(facts.st_mode);
}

/* A model's node reads only in the model's folder, from which a relative path may also start. */
static tn_status locate(tn_call *call, const char **path) {
  const tn_string *given = call->inputs[1]->data;
  *path = given->bytes;
  TN_REQUIRE(call, given->length && !memchr(given->bytes, 0, given->length), "the filename is empty, or holds a NUL");
  if (!tn_call_attr(call, TN_ATTR_FOLDER)) return TN_OK;
  tn_string named = tn_call_string(call, TN_ATTR_FOLDER);
  const char *folder = tn_arena_text(call->scope, call->arena, named.bytes, named.length);
  const char *below = folder ? tn_arena_printf(call->scope, call->arena, "%s/%s", folder, given->bytes) : NULL;
  char *real = below ? tn_call_memory(call, PATH_MAX, 1) : NULL;
  if (!real) return tn_call_status(call);
  *path = real;
  if (is_file_inside(folder, below, real) || is_file_inside(folder, given->bytes, real)) return TN_OK;
  return tn_call_fail(call, TN_NOT_FOUND, "'%s' is no file in the model's folder, and no other is read", given->bytes);
}

typedef struct column {
  int64_t index;
  tn_tensor *elements;
} column;

static tn_status store_cell(tn_call *call, const column *c, tn_string line, size_t number, char delimiter,
                            int64_t offset) {
  const tn_tensor *all = c->elements;
  if (c->index == LINE_NUMBER) {
    ((uint64_t *)all->data)[number] = number + (uint64_t)offset;
    return TN_OK;
  }
  const char *end = line.bytes + line.length;
  for (int64_t i = 0; i <= c->index; i++) {
    const char *found = memchr(line.bytes, delimiter, (size_t)(end - line.bytes));
    TN_REQUIRE(call, found || i == c->index, "it has no column %" PRId64, c->index);
    if (i == c->index && found) end = found;
    if (i < c->index) line.bytes = found + 1;
  }
  line.length = (size_t)(end - line.bytes);
  if (all->dtype == TN_STRING) {
    ((tn_string *)all->data)[number] = line;
    return TN_OK;
  }
  TN_TRY(tn_read_number(call, line, all->dtype, all->data, number));
  /* TensorFlow adds the offset to int32 columns too, but not to int64 ones. */
  if (all->dtype == TN_INT32) ((uint32_t *)all->data)[number] += (uint32_t)offset;
  return TN_OK;
}

/* Appends a tn_string for each line, up to `most`. As in TensorFlow, a carriage return is dropped wherever it is. */
static tn_status split_lines(tn_call *call, const tn_file *file, size_t most, tn_blob *lines) {
  char *text = tn_call_memory(call, file->length, 1), *end = text;
  if (!text) return tn_call_status(call);
  for (size_t i = 0; i < file->length; i++)
    if (file->bytes[i] != '\r') *end++ = (char)file->bytes[i];
  for (size_t count = 0; text < end && count < most; count++) {
    char *found = memchr(text, '\n', (size_t)(end - text));
    tn_string line = {(size_t)((found ? found : end) - text), text};
    TN_REQUIRE(call, line.length, "line %zu is empty", count + 1);
    TN_TRY(tn_blob_append(call, lines, &line, sizeof line));
    text = found ? found + 1 : end;
  }
  return TN_OK;
}

static tn_status start_column(tn_call *call, const char *attr, tn_dtype dtype, size_t count, column *c) {
  c->index = tn_call_int(call, attr);
  bool is_readable = dtype == TN_STRING || (tn_dtype_in(dtype, TN_REALS) && tn_dtype_sizes[dtype] >= 4);
  TN_REQUIRE(call, c->index == LINE_NUMBER ? dtype == TN_INT64 : is_readable, "%s is %" PRId64 ", which gives no %s",
             attr, c->index, tn_dtype_name(dtype));
  c->elements = tn_arena_adopt(call->scope, call->arena, tn_tensor_new(call->scope, dtype, TN_SHAPE((int64_t)count)));
  return c->elements ? TN_OK : tn_call_status(call);
}

static tn_status fill(tn_call *call, tn_lookup *table, const tn_file *file) {
  int64_t wanted = tn_call_int(call, "vocab_size"), offset = tn_call_int(call, "offset");
  char delimiter = *tn_call_string(call, "delimiter").bytes;
  tn_blob lines = {0};
  TN_TRY(split_lines(call, file, (size_t)wanted, &lines));
  size_t count = lines.length / sizeof(tn_string);
  TN_REQUIRE(call, wanted < 0 || (size_t)wanted == count, "it has %zu lines, but vocab_size is %" PRId64, count,
             wanted);
  column keys, values;
  TN_TRY(start_column(call, "key_index", tn_lookup_spec_of(table)->key_type, count, &keys));
  TN_TRY(start_column(call, "value_index", tn_lookup_spec_of(table)->value_type, count, &values));
  for (size_t i = 0; i < count; i++) {
    tn_string line = ((const tn_string *)(void *)lines.bytes)[i];
    if (store_cell(call, &keys, line, i, delimiter, offset) || store_cell(call, &values, line, i, delimiter, offset))
      return tn_fail_within(call->scope, "line %zu", i + 1);
  }
  return tn_lookup_import(call->scope, table, keys.elements, values.elements);
}

static tn_status run_vocabulary(tn_call *call) {
  tn_lookup *table = tn_lookup_of(call->scope, call->inputs[0]);
  if (!table) return tn_call_status(call);
  TN_REQUIRE(call, tn_lookup_spec_of(table)->style == TN_LOOKUP_STATIC, "only a static table is filled from a file");
  if (tn_lookup_is_ready(table)) return TN_OK;
  const char *path;
  tn_file file;
  TN_TRY(locate(call, &path));
  TN_TRY(tn_file_open(call->scope, path, &file));
  tn_status status = fill(call, table, &file);
  tn_file_close(call->scope->context, &file);
  return status ? tn_fail_within(call->scope, "'%s'", path) : TN_OK;
}

bool tn_op_reads_files(const tn_op *op) { return op && op->def.kernel == run_vocabulary; }

#define ROW(name)                                                                                                      \
  TN_OP_ROW(TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS, name, "table_handle: resource, filename: string", NULL,           \
            "key_index: int, value_index: int, vocab_size: int = -1, delimiter: string = '\t', offset: int = 0",       \
            check_vocabulary, run_vocabulary)

static const tn_op_def ops[] = {ROW("InitializeTableFromTextFile"), ROW("InitializeTableFromTextFileV2")};

tn_status tn_register_vocabulary_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
