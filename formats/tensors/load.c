/* The readers, given a path. */
#include "formats/tensors/cells.h"
#include "formats/tensors/npy.h"

#include <tenon/io.h>

typedef enum file_format { FORMAT_NPY, FORMAT_CSV, FORMAT_TEXT, FORMAT_BYTES } file_format;

static tn_tensor *decode_text(tn_scope *s, const tn_file *file) {
  tn_text text = {.context = s->context};
  tn_tensor *tensor = NULL;
  if (tn_lines_decode(s, file, &(size_t){0}, SIZE_MAX, &text) == TN_OK)
    tensor = tn_tensor_string(s, tn_text_string(&text));
  tn_text_free(&text);
  return tensor;
}

static tn_tensor *load(tn_scope *s, const char *path, file_format format, const tn_tensor *spec) {
  if (!s || !path) {
    tn_fail_null(s, "the path");
    return NULL;
  }
  tn_file file;
  if (tn_file_open(s, path, &file) != TN_OK) return NULL;
  tn_string whole = {file.length, (const char *)file.bytes};
  tn_tensor *tensor;
  switch (format) {
  case FORMAT_NPY: tensor = tn_npy_decode(s, &file); break;
  case FORMAT_CSV: tensor = tn_csv_decode(s, &file, spec); break;
  case FORMAT_TEXT: tensor = decode_text(s, &file); break;
  default: tensor = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &whole);
  }
  tn_file_close(s->context, &file);
  if (!tensor) tn_fail_within(s, "'%s'", path);
  return tensor;
}

tn_tensor *tn_npy_load(tn_scope *s, const char *path) { return load(s, path, FORMAT_NPY, NULL); }

tn_tensor *tn_csv_load(tn_scope *s, const char *path, const tn_tensor *spec) { return load(s, path, FORMAT_CSV, spec); }

tn_tensor *tn_bytes_load(tn_scope *s, const char *path) { return load(s, path, FORMAT_BYTES, NULL); }

tn_tensor *tn_text_load(tn_scope *s, const char *path) { return load(s, path, FORMAT_TEXT, NULL); }

tn_status tn_csv_load_columns(tn_scope *s, const char *path, tn_list specs, tn_tensor **columns) {
  if (!s || !path) return tn_fail_null(s, "the path");
  for (size_t i = 0; i < specs.count; i++)
    if (!columns || !specs.items || !specs.items[i]) return tn_fail_null(s, columns ? "a spec" : "the list of columns");
  tn_file file;
  TN_TRY(tn_file_open(s, path, &file));
  tn_status status = tn_csv_decode_columns(s, &file, specs, columns);
  tn_file_close(s->context, &file);
  return status == TN_OK ? TN_OK : tn_fail_within(s, "'%s'", path);
}
