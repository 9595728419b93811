/* From a path or bytes to a model. */
#include "formats/lines.h"
#include "formats/model/tables.h"
#include "formats/onnx/onnx.h"
#include "formats/tensorflow/text_format.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void finish_model(tn_object *object) {
  tn_model *model = (tn_model *)object;
  const tn_context *context = object->context;
  for (size_t i = 0; i < model->variables.count; i++) tn_release(model->variables.items[i].handle);
  tn_free(context, model->variables.items);
  tn_table_free(context, &model->variable_keys);
  tn_free(context, model->tables.items);
  tn_table_free(context, &model->table_keys);
  tn_free(context, model->signatures.items);
  tn_free(context, model->init_steps.items);
  tn_source_free(context, &model->source);
  tn_arena_free(context, &model->arena);
  pthread_cond_destroy(&model->initialized);
  pthread_mutex_destroy(&model->lock);
}

static const tn_class model_class = {.name = "model", .finish = finish_model};

tn_status tn_model_require(tn_scope *s, const tn_model *model) {
  if (!s || !model) return tn_fail_null(s, "the model");
  if (!tn_object_as(model, &model_class)) return tn_fail(s, TN_INVALID_ARGUMENT, "the object is not a model");
  return model->object.context == s->context ? TN_OK
                                             : tn_fail(s, TN_INVALID_ARGUMENT, "the model belongs to another context");
}

/* A binary message soon has a control character, in a tag or a length, unless it is cut short in its first name. */
static bool looks_like_text(tn_bytes bytes) {
  if (bytes.end[-1] == '\x1a' && tn_bytes_left(bytes) > 4) bytes.end--; /* DOS's end of a file */
  if (tn_bytes_left(bytes) < 4 && bytes.at[0] == '\n') return false;
  for (size_t i = 0; i < TN_MIN(tn_bytes_left(bytes), 4096); i++)
    if (bytes.at[i] < ' ' && bytes.at[i] != '\n' && bytes.at[i] != '\r' && bytes.at[i] != '\t') return false;
  return true;
}

/* A GraphDef starts with a node, its library or its versions; a SavedModel with a number, or a graph of its own. */
static bool looks_like_saved_model(tn_bytes bytes) {
  tn_field field;
  bool has_meta_graph = false;
  while (tn_take_field(&bytes, &field)) {
    if (field.number == 1) return field.wire_type == PROTOBUF_C_WIRE_TYPE_VARINT;
    has_meta_graph |= field.number == 2;
  }
  return has_meta_graph && bytes.at == bytes.end;
}

static tn_status read_binary(tn_scope *s, tn_model *model, const tn_file *file, const char *folder) {
  tn_bytes bytes = {file->bytes, file->bytes + file->length};
  model->is_saved_model = looks_like_saved_model(bytes);
  if (model->is_saved_model) model->format = "SavedModel";
  TN_TRY(model->is_saved_model ? tn_model_read_saved(s, model, file, bytes, folder)
                               : tn_source_read(s, &model->source, file, bytes));
  if (!model->is_saved_model) TN_TRY(tn_model_find_table_initializer(s, model));
  return tn_model_read_markers(s, model);
}

static tn_status parse_text(tn_scope *s, tn_string text, tn_text *binary) {
  if (tn_text_format_starts_as(text, &tn_pb__saved_model__descriptor))
    return tn_text_format_parse(s, &tn_pb__saved_model__descriptor, text, binary);
  if (tn_text_format_starts_as(text, &tn_pb__graph__descriptor))
    return tn_text_format_parse(s, &tn_pb__graph__descriptor, text, binary);
  return tn_fail(s, TN_DATA_LOSS, "it is text, but not a GraphDef, which starts with 'node {'");
}

static tn_status read_text(tn_scope *s, tn_model *model, const tn_file *file, const char *folder) {
  tn_text text = {.context = s->context}, binary = {.context = s->context};
  tn_status status = tn_lines_decode(s, file, &(size_t){0}, SIZE_MAX, &text);
  if (status == TN_OK) status = parse_text(s, (tn_string){text.length, tn_text_string(&text)}, &binary);
  tn_text_free(&text);
  if (status == TN_OK)
    status = read_binary(s, model, &(tn_file){(const uint8_t *)tn_text_string(&binary), binary.length, NULL}, folder);
  tn_text_free(&binary);
  return status;
}

static tn_status note_folder(tn_scope *s, tn_model *model, const char *folder) {
  char *real = tn_arena_allocate(s, &model->arena, PATH_MAX, 1);
  if (!real) return tn_failure(s);
  model->folder = realpath(folder, real); /* without one, the model can read no file */
  return TN_OK;
}

static tn_status read_model(tn_scope *s, tn_model *model, const tn_file *file, const char *path, const char *folder) {
  tn_bytes bytes = {file->bytes, file->bytes + file->length};
  if (!file->length) return tn_fail(s, TN_DATA_LOSS, "it is empty");
  TN_TRY(tn_refuse_other_file(s, path, bytes));
  if (folder) TN_TRY(note_folder(s, model, *folder ? folder : "/"));
  if (tn_is_onnx(path, bytes)) return tn_onnx_read(s, model, file, model->folder);
  bool is_text = tn_is_utf16(file) || looks_like_text(bytes);
  model->format = is_text ? "text GraphDef" : "GraphDef";
  return is_text ? read_text(s, model, file, folder) : read_binary(s, model, file, folder);
}

static tn_model *new_model(tn_scope *s, const tn_file *file, const char *path, const char *folder) {
  tn_model *model = tn_object_new(s, &model_class, sizeof *model);
  if (!model) return NULL;
  pthread_mutex_init(&model->lock, NULL);
  pthread_cond_init(&model->initialized, NULL);
  if (tn_source_start(s, &model->source) == TN_OK && read_model(s, model, file, path, folder) == TN_OK)
    return tn_scope_adopt(s, model);
  tn_release(model);
  return NULL;
}

tn_model *tn_model_parse(tn_scope *s, const void *bytes, size_t length) {
  if (!s || (!bytes && length)) {
    tn_fail_null(s, "the model's bytes");
    return NULL;
  }
  tn_model *model = NULL;
  if (length > s->context->options.max_bytes)
    tn_fail(s, TN_LIMIT_EXCEEDED, "%zu bytes are past the limit of %zu (max_bytes)", length,
            s->context->options.max_bytes);
  else
    model = new_model(s, &(tn_file){length ? bytes : "", length, NULL}, "", NULL);
  if (!model) tn_fail_within(s, "cannot load the model");
  return model;
}

/* Finds the file to read, and the folder that holds it. */
static tn_status locate(tn_scope *s, tn_arena *arena, const char *path, const char **file, const char **folder) {
  struct stat facts;
  if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode)) {
    const char *slash = strrchr(path, '/');
    *file = path;
    *folder = slash ? tn_arena_text(s, arena, path, (size_t)(slash - path)) : ".";
    return *folder ? TN_OK : tn_failure(s);
  }
  *folder = path;
  for (int is_text = 0; is_text < 2; is_text++) {
    *file = tn_arena_printf(s, arena, "%s/saved_model.%s", path, is_text ? "pbtxt" : "pb");
    if (!*file) return tn_failure(s);
    if (stat(*file, &facts) == 0) return TN_OK;
  }
  return tn_refuse_other_folder(s, path);
}

tn_model *tn_model_load(tn_scope *s, const char *path) {
  if (!s || !path) {
    tn_fail_null(s, "the model's path");
    return NULL;
  }
  tn_arena arena = {0};
  tn_file file;
  const char *file_path = NULL, *folder = NULL;
  tn_model *model = NULL;
  if (locate(s, &arena, path, &file_path, &folder) == TN_OK && tn_file_open(s, file_path, &file) == TN_OK) {
    model = new_model(s, &file, file_path, folder);
    if (!model) tn_fail_within(s, "cannot load '%s'", file_path);
    tn_file_close(s->context, &file);
  }
  tn_arena_free(s->context, &arena);
  return model;
}
