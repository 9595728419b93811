#include "formats/file.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LEAST_MAPPED = 1 << 16, READ_STEP = 1 << 16 };

tn_status tn_file_fail(tn_scope *s, const char *verb, const char *path) {
  int error = errno;
  tn_status code = TN_IO_ERROR;
  if (error == ENOENT) code = TN_NOT_FOUND;
  if (error == ENOMEM) code = TN_OUT_OF_MEMORY;
  return tn_fail(s, code, "cannot %s '%s': %s", verb, path, strerror_l(error, s->context->c_locale));
}

static tn_status refuse_size(tn_scope *s, const char *path) {
  return tn_fail(s, TN_LIMIT_EXCEEDED, "'%s' is larger than the limit of %zu bytes (max_bytes)", path,
                 s->context->options.max_bytes);
}

static tn_status read_to_end(tn_scope *s, const char *path, int descriptor, size_t expected, tn_file *file) {
  size_t limit = s->context->options.max_bytes, capacity = 0;
  uint8_t *bytes = NULL;
  tn_status status = tn_reserve(s, &bytes, &capacity, TN_MIN(expected + 1, limit), 1);
  while (status == TN_OK) {
    uint8_t extra;
    bool is_full = file->length == capacity;
    ssize_t got = read(descriptor, is_full ? &extra : bytes + file->length, is_full ? 1 : capacity - file->length);
    if (got == 0) break;
    if (got < 0) {
      if (errno != EINTR) status = tn_file_fail(s, "read", path);
    } else if ((size_t)got > limit - file->length) {
      status = refuse_size(s, path);
    } else {
      if (is_full) status = tn_reserve(s, &bytes, &capacity, TN_MIN(capacity + READ_STEP, limit), 1);
      if (is_full && status == TN_OK) bytes[file->length] = extra;
      file->length += (size_t)got;
    }
  }
  file->bytes = bytes;
  return status;
}

static tn_status take_contents(tn_scope *s, const char *path, int descriptor, tn_file *file) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return tn_file_fail(s, "read", path);
  if (!S_ISREG(facts.st_mode)) return read_to_end(s, path, descriptor, 0, file);
  if ((uint64_t)facts.st_size > s->context->options.max_bytes) return refuse_size(s, path);

  size_t length = (size_t)facts.st_size;
  if (length >= LEAST_MAPPED) TN_TRY(tn_mapping_open(s, path, descriptor, &facts, &file->mapping));
  if (!file->mapping) return read_to_end(s, path, descriptor, length, file);
  file->bytes = file->mapping->bytes;
  file->length = length;
  return TN_OK;
}

tn_status tn_file_open(tn_scope *s, const char *path, tn_file *file) {
  *file = (tn_file){0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return tn_file_fail(s, "read", path);
  tn_status status = take_contents(s, path, descriptor, file);
  close(descriptor);
  if (status != TN_OK) tn_file_close(s->context, file);
  return status;
}

void tn_file_close(const tn_context *context, tn_file *file) {
  if (file->mapping)
    tn_release(file->mapping);
  else
    tn_free(context, file->bytes);
  *file = (tn_file){0};
}

void tn_file_done_with(const tn_file *file, const void *begin, const void *end) {
  if (file->mapping && (const char *)end - (const char *)begin >= LEAST_MAPPED)
    tn_mapping_give_back(file->mapping, begin, end);
}

bool tn_stays_inside(const char *path) {
  if (*path == '/') return false;
  for (const char *part = path; *part; part += strcspn(part, "/"), part += *part == '/')
    if (part[0] == '.' && part[1] == '.' && (part[2] == '/' || !part[2])) return false;
  return true;
}

tn_status tn_resolves_inside(tn_scope *s, const char *folder, const char *path, bool *is_inside) {
  char *buffers = tn_allocate(s, 2, PATH_MAX);
  if (!buffers) return tn_failure(s);
  const char *real_folder = realpath(folder, buffers), *real_path = realpath(path, buffers + PATH_MAX);
  size_t length = real_folder ? strlen(real_folder) : 0;
  *is_inside = !real_folder || !real_path || length == 1 ||
               (!strncmp(real_path, real_folder, length) && (real_path[length] == '/' || !real_path[length]));
  tn_free(s->context, buffers);
  return TN_OK;
}

void tn_make_folders_above(char *path) {
  for (char *slash = strchr(path + (*path == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, 0777);
    *slash = '/';
  }
}

char *tn_file_temporary_name(tn_scope *s, const char *path) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  uint64_t unique = tn_hash_mix(tn_context_new_ids(s->context, 1), (uintptr_t)s);
  unique = tn_hash_mix(tn_hash_mix(unique, (uint64_t)getpid()), (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec);

  const char *slash = strrchr(path, '/');
  size_t folder_length = slash ? (size_t)(slash + 1 - path) : 0, room = sizeof ".tenon-0123456789abcdef";
  char *name = tn_allocate(s, folder_length + room, 1);
  if (!name) return NULL;
  memcpy(name, path, folder_length);
  snprintf(name + folder_length, room, ".tenon-%016llx", (unsigned long long)unique);
  return name;
}

tn_status tn_file_begin(tn_scope *s, const char *path, tn_file_writer *writer) {
  *writer = (tn_file_writer){.path = path, .descriptor = -1};
  struct stat facts;
  bool exists = stat(path, &facts) == 0;
  if (exists && !S_ISREG(facts.st_mode)) {
    writer->descriptor = open(path, O_WRONLY | O_CLOEXEC);
  } else {
    writer->temporary = tn_file_temporary_name(s, path);
    if (!writer->temporary) return tn_failure(s);
    mode_t mode = exists ? facts.st_mode & 0777 : 0666;
    writer->descriptor = open(writer->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  }
  if (writer->descriptor >= 0) return TN_OK;
  tn_status status = tn_file_fail(s, "write", path);
  tn_free(s->context, writer->temporary);
  writer->temporary = NULL;
  return status;
}

tn_status tn_file_append(tn_scope *s, tn_file_writer *writer, const void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t written = write(writer->descriptor, (const char *)bytes + done, length - done);
    if (written < 0 && errno != EINTR) return tn_file_fail(s, "write", writer->path);
    if (written > 0) done += (size_t)written;
  }
  return TN_OK;
}

tn_status tn_file_end(tn_scope *s, tn_file_writer *writer, tn_status status) {
  /* What replaces a file must be on the disk first, or a power cut could lose both. */
  if (status == TN_OK && writer->temporary && access(writer->path, F_OK) == 0 && fsync(writer->descriptor) != 0)
    status = tn_file_fail(s, "write", writer->path);
  if (close(writer->descriptor) != 0 && status == TN_OK) status = tn_file_fail(s, "write", writer->path);
  if (writer->temporary) {
    if (status == TN_OK && rename(writer->temporary, writer->path) != 0)
      status = tn_file_fail(s, "write", writer->path);
    if (status != TN_OK) unlink(writer->temporary);
    tn_free(s->context, writer->temporary);
  }
  *writer = (tn_file_writer){.descriptor = -1};
  return status;
}

tn_status tn_file_write(tn_scope *s, const char *path, const void *bytes, size_t length) {
  tn_file_writer writer;
  TN_TRY(tn_file_begin(s, path, &writer));
  return tn_file_end(s, &writer, tn_file_append(s, &writer, bytes, length));
}
