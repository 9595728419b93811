/* Exports as a timeline and as NPY files. */
#include "formats/recording/export.h"
#include "formats/recording/json.h"
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <tenon/io.h>

enum { SPILL_SIZE = 1 << 16, LONGEST_FILE_NAME = 120 };

tn_status tn_output_begin(tn_scope *s, tn_output *output, const char *path, const char *name) {
  output->text.context = output->path.context = s->context;
  tn_text_printf(&output->path, "%s%s%s", path, name ? "/" : "", name ? name : "");
  TN_TRY(tn_text_status(s, &output->path));
  TN_TRY(tn_file_begin(s, tn_text_string(&output->path), &output->file));
  output->is_open = true;
  return TN_OK;
}

static tn_status write_out(tn_scope *s, tn_output *output) {
  TN_TRY(tn_text_status(s, &output->text));
  size_t length = output->text.length;
  output->text.length = 0;
  return tn_file_append(s, &output->file, output->text.bytes, length);
}

tn_status tn_output_spill(tn_scope *s, tn_output *output) {
  return output->text.length >= SPILL_SIZE || output->text.failed ? write_out(s, output) : TN_OK;
}

tn_status tn_output_end(tn_scope *s, tn_output *output, tn_status status) {
  if (output->is_open) status = tn_file_end(s, &output->file, status == TN_OK ? write_out(s, output) : status);
  if (output->path.context) {
    tn_text_free(&output->text);
    tn_text_free(&output->path);
  }
  return status;
}

static void put_microseconds(tn_text *text, const char *key, uint64_t nanoseconds) {
  tn_text_printf(text, ", \"%s\": %" PRIu64 ".%03u", key, nanoseconds / 1000, (unsigned)(nanoseconds % 1000));
}

/* Leaves the event open. */
static void put_trace_event(tn_text *text, const tn_recorded_op *op, const char *phase, uint64_t start, bool is_first) {
  tn_text_printf(text, is_first ? "\n{\"name\": " : ",\n{\"name\": ");
  tn_json_text(text, *op->name ? op->name : op->op_type);
  tn_text_printf(text, ", \"cat\": ");
  tn_json_text(text, op->op_type);
  tn_text_printf(text, ", \"ph\": \"%s\", \"pid\": 1, \"tid\": %" PRIu64, phase, op->thread + 1);
  put_microseconds(text, "ts", start);
}

/* Without times, each op takes one microsecond, in the order in which they ended. */
static tn_status write_timeline(tn_scope *s, tn_reader *reader, tn_output *output) {
  const tn_recording *recording = reader->recording;
  bool has_times = recording->info.has_times;
  tn_text *text = &output->text;
  tn_text_printf(text, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
  uint64_t count = 0;
  for (const tn_recorded_op *op;; count++) {
    TN_TRY(tn_reader_next(s, reader, &op));
    if (!op) break;
    put_trace_event(text, op, "X", has_times ? op->start : count * 1000, count == 0);
    put_microseconds(text, "dur", has_times ? op->duration : 1000);
    tn_text_printf(text, ", \"args\": ");
    TN_TRY(tn_json_op(s, text, reader, 0));
    tn_text_printf(text, "}");
    TN_TRY(tn_output_spill(s, output));
  }
  for (size_t i = 0; i < recording->running.count; i++, count++) {
    const tn_recorded_op *op = tn_reader_op(s, reader, recording->running.items[i].position, TN_KIND_BEGUN);
    if (!op) return tn_failure(s);
    put_trace_event(text, op, "B", has_times ? op->start : count * 1000, count == 0);
    tn_text_printf(text, "}");
  }
  tn_text_printf(text, "\n]}\n");
  return TN_OK;
}

/* The op's index makes a file's name unique, so the rest of it can be cut down to what is safe in any path. */
static void put_file_name(tn_text *path, const tn_recorded_op *op, bool is_input, size_t which) {
  tn_text_printf(path, "%06" PRIu64 "_", op->index);
  const char *name = *op->name ? op->name : op->op_type;
  for (size_t i = 0; name[i] && i < LONGEST_FILE_NAME; i++) {
    char c = name[i];
    bool is_safe = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    tn_text_append(path, is_safe ? &c : "_", 1);
  }
  tn_text_printf(path, is_input ? ".in%zu.npy" : ".%zu.npy", which);
}

static tn_status write_array(tn_scope *s, tn_reader *reader, const char *folder, tn_output *index, bool is_input,
                             size_t which) {
  const tn_recorded_op *op = &reader->op;
  const tn_recorded_value *value = is_input ? op->inputs[which] : op->outputs[which];
  if (!value->has_data || value->maker_name) return TN_OK;
  tn_text path = {.context = s->context};
  tn_text_printf(&path, "%s/", folder);
  size_t folder_length = path.length;
  put_file_name(&path, op, is_input, which);
  tn_status status = tn_text_status(s, &path);
  if (status == TN_OK) status = tn_npy_save(s, tn_reader_tensor(s, reader, value), tn_text_string(&path));
  if (status == TN_OK) {
    tn_text_printf(&index->text,
                   "{\"file\": \"%s\", \"index\": %" PRIu64 ", \"op_type\": ", tn_text_string(&path) + folder_length,
                   op->index);
    tn_json_text(&index->text, op->op_type);
    tn_text_printf(&index->text, ", \"name\": ");
    tn_json_text(&index->text, op->name);
    tn_text_printf(&index->text, ", \"%s\": %zu}\n", is_input ? "input" : "output", which);
    status = tn_output_spill(s, index);
  }
  tn_text_free(&path);
  return status;
}

/* An input gets a file only if it is not the output of a recorded op. */
static tn_status write_arrays(tn_scope *s, tn_reader *reader, const char *folder, tn_output *index) {
  for (const tn_recorded_op *op;;) {
    TN_TRY(tn_reader_next(s, reader, &op));
    if (!op) return TN_OK;
    for (size_t i = 0; i < op->input_count; i++) TN_TRY(write_array(s, reader, folder, index, true, i));
    for (size_t i = 0; i < op->output_count; i++) TN_TRY(write_array(s, reader, folder, index, false, i));
  }
}

/* Makes a folder, and those above it, as far as they are missing. */
static tn_status make_folder(tn_scope *s, const char *path) {
  char *prefix = tn_duplicate(s, path);
  if (!prefix) return tn_failure(s);
  for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(prefix, 0777);
  }
  tn_free(s->context, prefix);
  return mkdir(path, 0777) == 0 || errno == EEXIST ? TN_OK : tn_file_fail(s, "make the folder", path);
}

static tn_status export_as(tn_scope *s, tn_reader *reader, tn_export_format format, const char *path,
                           tn_output *output) {
  const tn_recording_info *info = &reader->recording->info;
  switch (format) {
  case TN_EXPORT_PERFETTO: TN_TRY(tn_output_begin(s, output, path, NULL)); return write_timeline(s, reader, output);
  case TN_EXPORT_TENSORBOARD: TN_TRY(make_folder(s, path)); return tn_export_tfdbg2(s, reader, path);
  case TN_EXPORT_NPY:
    if (info->level != TN_RECORD_VALUES)
      return tn_fail(s, TN_FAILED_PRECONDITION, "the recording '%s' holds no values, so it gives no NPY files",
                     info->path);
    TN_TRY(make_folder(s, path));
    TN_TRY(tn_output_begin(s, output, path, "index.jsonl"));
    return write_arrays(s, reader, path, output);
  }
  return tn_fail(s, TN_INVALID_ARGUMENT, "%d is not a tn_export_format", (int)format);
}

static bool is_same_file(const tn_recording *recording, const char *path) {
  struct stat own, other;
  return recording->descriptor >= 0 && fstat(recording->descriptor, &own) == 0 && stat(path, &other) == 0 &&
         own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

tn_status tn_recording_export(tn_scope *s, const tn_recording *recording, tn_export_format format, const char *path) {
  if (!s || !recording || !path) return tn_fail_null(s, recording ? "path" : "recording");
  if (is_same_file(recording, path))
    return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is the recording itself, which an export would replace", path);
  tn_reader reader = {.recording = recording};
  tn_output output = {0};
  tn_status status = tn_output_end(s, &output, export_as(s, &reader, format, path, &output));
  tn_reader_free(&reader);
  return status;
}
