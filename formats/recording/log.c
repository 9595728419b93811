#include "formats/recording/log.h"
#include "formats/file.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  TAIL_ROOM = 64, /* kept free for the records that end a file */
  LEAST_STEP = 1 << 16,
  MOST_STEP = 1 << 22,
  LEAST_WRITTEN = 1 << 14, /* from this size on, write() is quicker than faulting mapped pages in */
  PIECE = 1 << 20,         /* is summed and then written while it is in the cache */
  PROLOGUE_ROOM = 128      /* for the header and the first record */
};

static const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static tn_status fail_writing(tn_scope *s, const tn_log *log) {
  return tn_file_fail(s, "write the recording", log->path);
}

static bool write_at(const tn_log *log, const void *bytes, size_t length, uint64_t offset) {
  for (size_t done = 0; done < length;) {
    ssize_t written = pwrite(log->descriptor, (const char *)bytes + done, length - done, (off_t)(offset + done));
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += (size_t)written;
  }
  return true;
}

static bool grow_to(tn_log *log, uint64_t size) {
  /* Past the process's limit, the system would send SIGXFSZ. */
  struct rlimit limit;
  int error = getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur ? EFBIG : EINTR;
  while (error == EINTR) error = posix_fallocate(log->descriptor, (off_t)log->reserved, (off_t)(size - log->reserved));
  if (error == 0) log->reserved = size;
  errno = error;
  return error == 0;
}

/* Makes sure of the disk's space up to `offset`, and for the end of the file. */
static tn_status reserve(tn_scope *s, tn_log *log, uint64_t offset) {
  uint64_t needed = offset + TAIL_ROOM;
  if (needed <= log->reserved) return TN_OK;
  uint64_t step = TN_MIN(TN_MAX(log->reserved, (uint64_t)LEAST_STEP), (uint64_t)MOST_STEP);
  for (; step >= TAIL_ROOM; step /= 4) {
    uint64_t size = tn_round_up(needed, TN_WORD) + step / TN_WORD * TN_WORD;
    if (grow_to(log, TN_MAX(needed, TN_MIN(size, log->max_bytes)))) return TN_OK;
  }
  return grow_to(log, needed) ? TN_OK : fail_writing(s, log);
}

static void unmap(tn_log *log) {
  if (log->window) munmap(log->window, log->window_end - log->window_start);
  log->window = NULL;
  log->window_start = log->window_end = log->ready_end = 0;
}

/* Fails unless a record of this length, and the zero word after it, fit. */
static tn_status make_room(tn_scope *s, tn_log *log, size_t length) {
  if (length > log->ceiling || log->position + length + 2 * TN_WORD > log->ceiling) return TN_LOG_FULL;
  if (length / TN_WORD > UINT32_MAX)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "a value of %zu bytes is past the 32 GiB that a record can hold", length);
  return reserve(s, log, log->position - log->lapped + length + 2 * TN_WORD);
}

/* Makes `next` good for a payload of `length` bytes. */
static tn_status prepare(tn_scope *s, tn_log *log, size_t length) {
  if (tn_log_place(log, length)) return TN_OK;
  TN_TRY(make_room(s, log, length));
  uint64_t offset = log->position - log->lapped, end = offset + length + 2 * TN_WORD;
  if (offset < log->window_start || end > log->window_end) {
    unmap(log);
    uint64_t start = offset & ~((uint64_t)sysconf(_SC_PAGESIZE) - 1);
    uint64_t size = TN_MAX(end - start, (uint64_t)MOST_STEP);
    void *window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, log->descriptor, (off_t)start);
    if (window == MAP_FAILED) return fail_writing(s, log);
    log->window = window;
    log->window_start = start;
    log->window_end = start + size;
  }
  log->next = log->window + (offset - log->window_start);
  log->ready_end = TN_MIN(log->ceiling, TN_MIN(log->window_end, log->reserved - TAIL_ROOM) + log->lapped);
  return TN_OK;
}

tn_status tn_log_append(tn_scope *s, tn_log *log, const void *payload, size_t length) {
  TN_TRY(prepare(s, log, length));
  memcpy(log->next + TN_WORD, payload, length);
  tn_log_commit(log, length);
  return TN_OK;
}

/* The record's first two words, and its last with the zero word after it, go through the mapping. */
static tn_status write_data(tn_scope *s, tn_log *log, const uint8_t *bytes, size_t length, size_t payload_length) {
  TN_TRY(prepare(s, log, payload_length));
  uint64_t *words = (uint64_t *)log->next, offset = log->position - log->lapped + 2 * TN_WORD, last = 0;
  size_t whole = length - length % TN_WORD;
  words[1] = TN_KIND_DATA;
  uint32_t crc = tn_crc32c(0, &words[1], TN_WORD);
  for (size_t done = 0; done < whole; done += PIECE) {
    size_t piece = TN_MIN((size_t)PIECE, whole - done);
    crc = tn_crc32c(crc, bytes + done, piece);
    if (!write_at(log, bytes + done, piece, offset + done)) return fail_writing(s, log);
  }
  if (whole < length) {
    memcpy(&last, bytes + whole, length - whole);
    words[2 + whole / TN_WORD] = last;
    crc = tn_crc32c(crc, &last, TN_WORD);
  }
  tn_log_commit_summed(log, payload_length, crc);
  return TN_OK;
}

tn_status tn_log_append_data(tn_scope *s, tn_log *log, const void *bytes, size_t length) {
  size_t payload_length = TN_WORD + tn_round_up(length, TN_WORD);
  if (length >= LEAST_WRITTEN) return write_data(s, log, bytes, length, payload_length);
  TN_TRY(prepare(s, log, payload_length));
  uint8_t *payload = log->next + TN_WORD;
  uint8_t *data = tn_put_bytes(payload, &(uint64_t){TN_KIND_DATA}, TN_WORD);
  tn_pad_payload(payload, tn_put_bytes(data, bytes, length));
  tn_log_commit(log, payload_length);
  return TN_OK;
}

/* The folder is held open, so that the program may change its working directory before the first op. */
static tn_status create(tn_scope *s, tn_log *log) {
  struct stat facts;
  bool exists = stat(log->path, &facts) == 0;
  if (exists && !S_ISREG(facts.st_mode))
    return tn_fail(s, TN_IO_ERROR, "cannot write the recording '%s': it is not a regular file", log->path);
  char *temporary = tn_file_temporary_name(s, log->path);
  if (!temporary) return tn_failure(s);

  char *name = (char *)base_name(temporary), first = *name;
  *name = '\0';
  log->folder = open(*temporary ? temporary : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
  *name = first;
  mode_t mode = exists ? facts.st_mode & 0777 : 0666;
  if (log->folder >= 0) log->descriptor = openat(log->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (log->descriptor < 0) {
    tn_status status = fail_writing(s, log);
    tn_free(s->context, temporary);
    return status;
  }
  log->temporary = temporary;
  return TN_OK;
}

tn_status tn_log_open(tn_scope *s, tn_log *log, const char *path, uint64_t max_bytes) {
  max_bytes = TN_MIN(max_bytes ? max_bytes : UINT64_MAX, (uint64_t)INT64_MAX / 2) / TN_WORD * TN_WORD;
  *log = (tn_log){.position = TN_RECORDING_HEADER_SIZE,
                  .floor = TN_RECORDING_HEADER_SIZE,
                  .ceiling = max_bytes - TAIL_ROOM,
                  .max_bytes = max_bytes,
                  .context = s->context,
                  .path = tn_duplicate(s, path),
                  .folder = -1,
                  .descriptor = -1};
  if (!log->path) return tn_failure(s);
  TN_TRY(create(s, log));
  TN_TRY(reserve(s, log, TN_RECORDING_HEADER_SIZE));
  struct {
    char magic[8];
    uint32_t version, crc;
  } header = {.version = TN_RECORDING_VERSION};
  memcpy(header.magic, TN_RECORDING_MAGIC, sizeof header.magic);
  header.crc = tn_crc32c(0, &header, sizeof header - sizeof header.crc);
  return write_at(log, &header, sizeof header, 0) ? TN_OK : fail_writing(s, log);
}

tn_status tn_log_publish(tn_scope *s, tn_log *log) {
  if (renameat(log->folder, base_name(log->temporary), log->folder, base_name(log->path)) != 0)
    return fail_writing(s, log);
  tn_free(log->context, log->temporary);
  log->temporary = NULL;
  return TN_OK;
}

uint64_t tn_log_segment_size(uint64_t max_bytes) {
  return (TN_MIN(max_bytes, (uint64_t)INT64_MAX / 2) - PROLOGUE_ROOM - TAIL_ROOM) / TN_SEGMENTS / TN_WORD * TN_WORD;
}

static tn_status begin_segment(tn_scope *s, tn_log *log, uint64_t position) {
  uint64_t ring_size = TN_SEGMENTS * log->segment_size, lapped = (position - log->ring_start) / ring_size * ring_size;
  tn_segment_record record = {TN_KIND_SEGMENT, position, log->position};
  struct {
    uint64_t head;
    tn_segment_record record;
    uint64_t zero;
  } start = {0, record, 0};
  uint64_t offset = position - lapped,
           head = tn_record_head(position, sizeof record, tn_crc32c(0, &record, sizeof record));
  TN_TRY(reserve(s, log, offset + sizeof start));
  /* The first of these writes ends the old segment before anything in it changes. */
  if (!write_at(log, &start, sizeof start, offset) || !write_at(log, &head, sizeof head, offset))
    return fail_writing(s, log);
  log->lapped = lapped;
  log->floor = position;
  log->ceiling = position + log->segment_size;
  log->position = position + TN_WORD + sizeof record;
  log->ready_end = 0;
  return TN_OK;
}

tn_status tn_log_start_ring(tn_scope *s, tn_log *log, uint64_t segment_size) {
  log->segment_size = segment_size;
  log->ring_start = log->position;
  return begin_segment(s, log, log->position);
}

tn_status tn_log_next_segment(tn_scope *s, tn_log *log) { return begin_segment(s, log, log->ceiling); }

tn_status tn_log_mark_full(tn_scope *s, tn_log *log) {
  uint64_t kind = TN_KIND_FULL, words[3] = {0, kind, 0};
  uint64_t head = tn_record_head(log->position, TN_WORD, tn_crc32c(0, &kind, TN_WORD));
  if (!write_at(log, words, sizeof words, log->position) || !write_at(log, &head, TN_WORD, log->position))
    return fail_writing(s, log);
  log->position += 2 * TN_WORD;
  log->ready_end = 0;
  return TN_OK;
}

bool tn_log_finish(tn_log *log, uint64_t op_total) {
  unmap(log);
  uint64_t offset = log->lapped ? log->ring_start + TN_SEGMENTS * log->segment_size : log->position;
  tn_end_record record = {TN_KIND_END, op_total, log->position, offset};
  uint64_t head = tn_record_head(offset, sizeof record, tn_crc32c(0, &record, sizeof record));
  uint64_t size = offset + TN_WORD + sizeof record;
  if (size > log->reserved && !grow_to(log, size)) return false;
  return ftruncate(log->descriptor, (off_t)size) == 0 && write_at(log, &record, sizeof record, offset + TN_WORD) &&
         write_at(log, &head, sizeof head, offset);
}

void tn_log_free(tn_log *log) {
  if (!log->context) return;
  unmap(log);
  if (log->temporary) unlinkat(log->folder, base_name(log->temporary), 0);
  if (log->descriptor >= 0) close(log->descriptor);
  if (log->folder >= 0) close(log->folder);
  tn_free(log->context, log->temporary);
  tn_free(log->context, log->path);
  *log = (tn_log){0};
}
