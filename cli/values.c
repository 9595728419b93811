/* Tensors on their way in and out of the command. */
#include "session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PRINTED_ELEMENTS = 200 };

const cli_option result_options[] = {
    {"--save", "DIR", CLI_TEXT, &options.save, .help = "write each output to DIR/NAME.npy"},
    {"--repeat", "N", CLI_INTEGER, &options.repeat, .help = "make N calls, with state kept between them", .least = 1},
    {0}};

value_kind value_kind_of(const char *value) {
  static const struct {
    const char *ending;
    value_kind kind;
  } files[] = {{".npy", VALUE_NPY}, {".npz", VALUE_NPY}, {".csv", VALUE_CSV}, {".tsv", VALUE_CSV}};
  if (*value == '@') return VALUE_BYTES;
  const char *ending = strrchr(value, '.');
  for (size_t i = 0; ending && i < TN_COUNT_OF(files); i++)
    if (strcasecmp(ending, files[i].ending) == 0) return files[i].kind;
  return strncmp(value, "/dev/", 5) == 0 || strncmp(value, "/proc/", 6) == 0 ? VALUE_OTHER_FILE : VALUE_LITERAL;
}

static tn_tensor *read_other_file(tn_scope *s, const char *path, const tn_tensor *spec) {
  const tn_string *file = tn_tensor_data(tn_bytes_load(s, path));
  if (!file) return NULL;
  tn_tensor *tensor = strncmp(file->bytes, "\x93NUMPY", 6) == 0 ? tn_npy_parse(s, file->bytes, file->length)
                                                                : tn_csv_parse(s, file->bytes, file->length, spec);
  if (!tensor) fail_within(s, "file", path);
  return tensor;
}

tn_tensor *bytes_as_batch(tn_scope *s, tn_tensor *bytes, const tn_tensor *spec) {
  int rank = spec ? tn_tensor_shape(spec).rank : 0;
  if (!bytes || rank <= 0) return bytes;
  int64_t ones[TN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) ones[axis] = 1;
  return tn_tensor_copy(s, TN_STRING, (tn_shape){rank, ones}, tn_tensor_data(bytes));
}

tn_tensor *value_read(tn_scope *s, const char *value, const tn_tensor *spec) {
  switch (value_kind_of(value)) {
  case VALUE_NPY: return tn_npy_load(s, value);
  case VALUE_CSV: return tn_csv_load(s, value, spec);
  case VALUE_BYTES: return bytes_as_batch(s, tn_bytes_load(s, value + 1), spec);
  case VALUE_OTHER_FILE: return read_other_file(s, value, spec);
  default: break;
  }
  tn_tensor *tensor = tn_literal_parse(s, value, strlen(value), spec);
  if (!tensor && access(value, F_OK) == 0)
    tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is not an .npy or .csv file; for its bytes as one string, write @%s", value,
            value);
  return tensor;
}

char *saved_path(const char *folder, const char *name) {
  tn_string rest = {strlen(name), name};
  size_t size = rest.length + 1; /* this escaping makes nothing longer */
  char *file_name = must_have(malloc(size));
  tn_escape(TN_ESCAPE_FILE_NAME, &rest, file_name, size);
  char *path = format_text("%s/%s.npy", folder, file_name);
  free(file_name);
  return path;
}

typedef struct saved_output {
  char *path;
  const char *name;
} saved_output;

static int by_path(const void *a, const void *b) {
  return strcmp(((const saved_output *)a)->path, ((const saved_output *)b)->path);
}

tn_status check_saved_names(tn_scope *s, const char *folder, const char *kind, tn_names names) {
  saved_output *saved = must_have(calloc(names.count + 1, sizeof *saved));
  for (size_t i = 0; i < names.count; i++)
    saved[i] = (saved_output){saved_path(folder, names.items[i]), names.items[i]};
  qsort(saved, names.count, sizeof *saved, by_path);
  tn_status status = TN_OK;
  for (size_t i = 1; i < names.count && status == TN_OK; i++)
    if (by_path(&saved[i - 1], &saved[i]) == 0 && strcmp(saved[i - 1].name, saved[i].name) != 0)
      status = tn_fail(s, TN_INVALID_ARGUMENT, "the %s '%s' and '%s' would both be saved as '%s'", kind,
                       saved[i - 1].name, saved[i].name, saved[i].path);
  for (size_t i = 0; i < names.count; i++) free(saved[i].path);
  free(saved);
  return status;
}

tn_status outputs_check_names(tn_scope *s, tn_names names) {
  return options.save ? check_saved_names(s, options.save, "outputs", names) : TN_OK;
}

tn_status make_folders(tn_scope *s, const char *path) {
  char *part = format_text("%s/", path);
  struct stat found;
  int error = 0;
  for (char *slash = part; !error && (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(part, 0777) != 0) error = errno;
    if (error && stat(part, &found) == 0) error = S_ISDIR(found.st_mode) ? 0 : ENOTDIR;
  }
  free(part);
  return error ? tn_fail(s, TN_IO_ERROR, "cannot make the folder '%s': %s", path, strerror(error)) : TN_OK;
}

static tn_status save_outputs(tn_scope *s, tn_names names, tn_tensor *const *tensors) {
  tn_status status = make_folders(s, options.save);
  for (size_t i = 0; i < names.count && status == TN_OK; i++) {
    char *path = saved_path(options.save, names.items[i]);
    status = tn_npy_save(s, tensors[i], path);
    free(path);
  }
  return status;
}

static tn_status show_outputs(tn_scope *s, tn_names names, tn_tensor *const *tensors) {
  /* The files come first, so that they are there even if the reader of the text has gone away. */
  if (options.save) TN_TRY(save_outputs(s, names, tensors));
  for (size_t i = 0; i < names.count; i++) {
    const char *text = tn_tensor_format(s, tensors[i], PRINTED_ELEMENTS);
    if (!text) return failure(s);
    print_padded(names.items[i], 0);
    printf(": ");
    print_type(tn_tensor_dtype(tensors[i]), tn_tensor_shape(tensors[i]));
    printf("\n%s\n", text);
  }
  return TN_OK;
}

/* What is expected is read first, since --save may write over it. */
tn_status outputs_deliver(tn_scope *s, tn_names names, tn_tensor *const *tensors) {
  const tn_difference **differences = must_have(calloc(names.count + 1, sizeof(tn_difference *)));
  tn_status status = outputs_compare(s, names, tensors, differences);
  if (status == TN_OK) status = show_outputs(s, names, tensors);
  if (status == TN_OK) status = outputs_judge(s, names, differences);
  free((void *)differences);
  return status;
}
