/* The readers, given a path. */
#include "formats/tensors/npy.h"

#include <tenon/io.h>

typedef enum file_format { FORMAT_NPY, FORMAT_CSV, FORMAT_BYTES } file_format;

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
  case FORMAT_CSV: tensor = tn_csv_parse(s, file.bytes, file.length, spec); break;
  default: tensor = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &whole);
  }
  tn_file_close(s->context, &file);
  if (!tensor) tn_fail_within(s, "'%s'", path);
  return tensor;
}

tn_tensor *tn_npy_load(tn_scope *s, const char *path) { return load(s, path, FORMAT_NPY, NULL); }

tn_tensor *tn_csv_load(tn_scope *s, const char *path, const tn_tensor *spec) { return load(s, path, FORMAT_CSV, spec); }

tn_tensor *tn_bytes_load(tn_scope *s, const char *path) { return load(s, path, FORMAT_BYTES, NULL); }
