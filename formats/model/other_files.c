/* The things that people take for a model, and what to do about each. */
#include "formats/model/model.h"
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define EXPORT_KERAS "Load it with keras.models.load_model and call model.export(\"FOLDER\") to get a SavedModel"
#define EXPORT_CHECKPOINT "Restore it in TensorFlow and export a SavedModel, or freeze the graph"

static bool has_at(tn_bytes bytes, size_t offset, const char *magic) {
  return tn_bytes_left(bytes) >= offset + strlen(magic) && !memcmp(bytes.at + offset, magic, strlen(magic));
}

/* A model's own names and constants may hold any bytes there. */
static bool has_inner_magic(tn_bytes bytes, size_t offset, const char *magic) {
  return has_at(bytes, offset, magic) && !tn_proto_is_whole(bytes);
}

static const char *explain(const char *path, tn_bytes bytes) {
  if (has_at(bytes, 0, "version https://git-lfs"))
    return "a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it";
  if (has_at(bytes, 0, "\x89HDF") || tn_ends_with(path, ".h5") || tn_ends_with(path, ".hdf5"))
    return "a Keras HDF5 (.h5) file, which holds no graph. " EXPORT_KERAS;
  if (tn_ends_with(path, ".keras")) return "a Keras (.keras) archive, which holds no graph. " EXPORT_KERAS;
  if (has_at(bytes, 0, "PK\x03\x04"))
    return "a zip archive. If it holds a SavedModel, unpack it. If it is a Keras (.keras) file: " EXPORT_KERAS;
  if (has_at(bytes, 0, "\x1f\x8b") || has_inner_magic(bytes, 257, "ustar\x20\x20"))
    return "a compressed file or a tar archive. Unpack it, and give the model inside";
  if (has_inner_magic(bytes, 4, "TFL3") || tn_ends_with(path, ".tflite"))
    return "a TensorFlow Lite (.tflite) model. Give the SavedModel that it was converted from, or run it with LiteRT";
  if (has_at(bytes, 0, "\x93NUMPY")) return "a NumPy array, not a model";
  if (tn_ends_with(path, ".meta") || tn_ends_with(path, ".index") || tn_ends_with(path, ".ckpt") ||
      has_at(bytes, 0, "model_checkpoint_path"))
    return "a part of a training checkpoint. " EXPORT_CHECKPOINT;
  if (tn_ends_with(path, "keras_metadata.pb") || tn_ends_with(path, "fingerprint.pb"))
    return "only a part of a SavedModel. Give its folder";
  return NULL;
}

tn_status tn_refuse_other_file(tn_scope *s, const char *path, tn_bytes bytes) {
  const char *explanation = explain(path, bytes);
  return explanation ? tn_fail(s, TN_UNSUPPORTED, "it is %s", explanation) : TN_OK;
}

static bool holds(int folder, const char *name) { return faccessat(folder, name, F_OK, 0) == 0; }

static bool is_saved_model_in(int parent, const char *name) {
  int folder = name[0] == '.' ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return false;
  bool is_model = holds(folder, "saved_model.pb") || holds(folder, "saved_model.pbtxt");
  close(folder);
  return is_model;
}

static void keep_if_later(char kept[256], const char *name) {
  if (strlen(name) < 256 && (!*kept || strverscmp(name, kept) > 0)) memcpy(kept, name, strlen(name) + 1);
}

tn_status tn_refuse_other_folder(tn_scope *s, const char *path) {
  DIR *folder = opendir(path);
  if (!folder) return tn_file_fail(s, "read", path);
  char model[256] = "", graph[256] = "";
  for (const struct dirent *entry; (entry = readdir(folder));) {
    if (is_saved_model_in(dirfd(folder), entry->d_name)) keep_if_later(model, entry->d_name);
    if (tn_ends_with(entry->d_name, ".pb") || tn_ends_with(entry->d_name, ".pbtxt") ||
        tn_ends_with(entry->d_name, ".onnx"))
      keep_if_later(graph, entry->d_name);
  }
  bool is_checkpoint = holds(dirfd(folder), "checkpoint"), is_keras = holds(dirfd(folder), "model.weights.h5");
  closedir(folder);

  const char *slash = tn_ends_with(path, "/") ? "" : "/";
  if (*model && strspn(model, "0123456789") == strlen(model))
    return tn_fail(s, TN_NOT_FOUND,
                   "'%s' holds numbered versions of a SavedModel. Give one, such as the latest: '%s%s%s'", path, path,
                   slash, model);
  if (is_checkpoint && !*model)
    return tn_fail(s, TN_UNSUPPORTED, "'%s' holds a training checkpoint, and no saved_model.pb. " EXPORT_CHECKPOINT,
                   path);
  if (is_keras) return tn_fail(s, TN_UNSUPPORTED, "'%s' is an unpacked Keras (.keras) archive. " EXPORT_KERAS, path);
  if (*model || *graph)
    return tn_fail(s, TN_NOT_FOUND, "the folder '%s' has no saved_model.pb; did you mean '%s%s%s'?", path, path, slash,
                   *model ? model : graph);
  return tn_fail(s, TN_NOT_FOUND, "the folder '%s' has no saved_model.pb, so it is not a SavedModel", path);
}
