/* --inputs: many inputs at once, from the columns of a table or the files of a folder. */
#include "session.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const tn_model_entry *find_entry(tn_scope *s, tn_model *model) {
  const tn_model_info *info = tn_model_describe(s, model);
  if (!info) return NULL;
  const char *key = options.signature ? options.signature : "serving_default";
  for (size_t i = 0; i < info->entry_count; i++)
    if (strcmp(info->entries[i].key, key) == 0) return &info->entries[i];
  if (info->entry_count == 1 && !options.signature) return info->entries;
  tn_fail(s, TN_NOT_FOUND, "there is no signature '%s'; 'tenon info' lists those that --signature can name", key);
  return NULL;
}

/* Whether two names are one tensor's, as "x" and "x:0" are. */
static bool is_same_tensor(const char *a, const char *b) {
  size_t length = 0;
  while (a[length] && a[length] == b[length]) length++;
  return !strcmp(a + length, b + length) || (!a[length] && !strcmp(b + length, ":0")) ||
         (!b[length] && !strcmp(a + length, ":0"));
}

static bool is_fed(const cli_session *session, const tn_model_value *input) {
  for (size_t i = 0; i < session->input_count; i++)
    if (!strcmp(session->input_names[i], input->name) ||
        (i < options.inputs.count && is_same_tensor(session->input_names[i], input->tensor)))
      return true;
  return false;
}

static tn_status read_file_of(tn_scope *s, const char *folder, const tn_tensor *spec, tn_tensor **value) {
  char *path = saved_path(folder, tn_tensor_name(spec));
  bool exists = access(path, F_OK) == 0;
  *value = exists ? tn_npy_load(s, path) : NULL;
  tn_dtype held = tn_tensor_dtype(*value), wanted = tn_tensor_dtype(spec);
  if (held == TN_FLOAT32 && wanted == TN_BFLOAT16) { /* which NumPy lacks, so it was saved so */
    *value = tn_cast(s, *value, wanted);
  } else if (*value && held != wanted) {
    tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' takes %s, but '%s' holds %s", tn_tensor_name(spec),
            tn_dtype_name(wanted), path, tn_dtype_name(held));
    *value = NULL;
  }
  free(path);
  return exists && !*value ? failure(s) : TN_OK;
}

static tn_status read_folder(tn_scope *s, const char *folder, tn_list specs, tn_tensor **values) {
  const char **found = must_have(calloc(specs.count + 1, sizeof *found));
  size_t count = 0;
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < specs.count; i++) {
    status = read_file_of(s, folder, specs.items[i], &values[i]);
    if (values[i]) found[count++] = tn_tensor_name(specs.items[i]);
  }
  if (status == TN_OK) status = check_saved_names(s, folder, "inputs", (tn_names){count, found});
  free((void *)found);
  return status;
}

static tn_status refuse_source(tn_scope *s, const char *path, bool is_folder, tn_list specs) {
  tn_fail(s, TN_NOT_FOUND, "'%s' has no %s for any input:", path, is_folder ? "file NAME.npy" : "column");
  for (size_t i = 0; i < specs.count && i < 24; i++)
    tn_fail(s, TN_NOT_FOUND, "%s%s '%s'", tn_error_message(s), i ? "," : "", tn_tensor_name(specs.items[i]));
  return TN_NOT_FOUND;
}

/* `room` holds two tensors for each input of the entry. */
static tn_status read_source(cli_session *session, const tn_model_entry *entry, const char *path, tn_tensor **room) {
  tn_scope *s = session->s;
  tn_tensor **values = room + entry->input_count;
  size_t count = 0, fed = session->input_count;
  for (const tn_model_value *input = entry->inputs; input && input < entry->inputs + entry->input_count; input++) {
    if (!input->dtype || is_fed(session, input)) continue;
    room[count] = tn_tensor_spec(s, input->dtype, input->shape, input->name);
    if (!room[count++]) return failure(s);
  }
  tn_list specs = {count, room};
  struct stat facts;
  bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
  TN_TRY(is_folder ? read_folder(s, path, specs, values) : tn_csv_load_columns(s, path, specs, values));
  for (size_t i = 0; i < count; i++)
    if (values[i]) session_add_input(session, format_text("%s", tn_tensor_name(room[i])), values[i]);
  bool is_overridden = count < entry->input_count;
  return session->input_count > fed || is_overridden || !count ? TN_OK : refuse_source(s, path, is_folder, specs);
}

tn_status inputs_read_sources(cli_session *session) {
  if (!options.input_sources.count) return TN_OK;
  const tn_model_entry *entry = find_entry(session->s, session->model);
  tn_status status = entry ? TN_OK : failure(session->s);
  /* The last one given counts most. */
  for (size_t i = options.input_sources.count; entry && status == TN_OK && i-- > 0;) {
    tn_tensor **room = must_have(calloc(2 * entry->input_count + 1, sizeof(tn_tensor *)));
    status = read_source(session, entry, options.input_sources.items[i], room);
    free((void *)room);
  }
  return status == TN_OK ? TN_OK : tn_fail(session->s, status, "--inputs: %s", tn_error_message(session->s));
}
