/* Whole files: reading within the context's limit, and writing that appears at once or not at all. */
#ifndef TENON_FORMATS_FILE_H
#define TENON_FORMATS_FILE_H

#include "executor/tensor/mapping.h"

/* A file's bytes: mapped if it is a large regular file, else read. Keep it open no longer than it takes to decode. */
typedef struct tn_file {
  const uint8_t *bytes; /* never NULL once open; not NUL-terminated */
  size_t length;
  tn_mapping *mapping; /* or NULL; tensors that lie in it keep it once the file is closed */
} tn_file;

/* Errors name the path. A file that is not there gives TN_NOT_FOUND; one past max_bytes, TN_LIMIT_EXCEEDED. */
tn_status tn_file_open(tn_scope *s, const char *path, tn_file *file);

/* Does nothing to a file that is zeroed, or failed to open. */
void tn_file_close(const tn_context *context, tn_file *file);

/* Says that the bytes in a range have been used, so that their pages stop counting as resident. They stay readable. */
void tn_file_done_with(const tn_file *file, const void *begin, const void *end);

/* Fails with "cannot VERB 'PATH': " and the text for errno. */
tn_status tn_file_fail(tn_scope *s, const char *verb, const char *path);

/* Whether a relative path stays below the folder that it starts in, links aside. */
bool tn_stays_inside(const char *path);

/* The same with links followed, for a whole path. One that leads to no file counts as inside. */
tn_status tn_resolves_inside(tn_scope *s, const char *folder, const char *path, bool *is_inside);

/* Makes those that are missing. A failure shows when `path` itself is made. It is changed only meanwhile. */
void tn_make_folders_above(char *path);

/* A name beside `path` that no other call gives; the caller frees it. */
char *tn_file_temporary_name(tn_scope *s, const char *path);

/* A file being written under a temporary name. Every begin that succeeds needs its end. */
typedef struct tn_file_writer {
  const char *path; /* borrowed */
  char *temporary;  /* NULL when `path` is a device or a pipe, which is written in place */
  int descriptor;
} tn_file_writer;

tn_status tn_file_begin(tn_scope *s, const char *path, tn_file_writer *writer);

/* Not buffered. */
tn_status tn_file_append(tn_scope *s, tn_file_writer *writer, const void *bytes, size_t length);

/* Gives the file its name if `status` is TN_OK, else removes it. Returns `status`, or its own failure. */
tn_status tn_file_end(tn_scope *s, tn_file_writer *writer, tn_status status);

/* All three at once. */
tn_status tn_file_write(tn_scope *s, const char *path, const void *bytes, size_t length);

#endif
