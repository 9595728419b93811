/* Which ops the suites ran. The file that TENON_OPS_RUN names has a byte for each hash of an op's name, which all test
 * processes map and set; so a note needs no lock, allocation or system call. See mk/ops_run.mk. */
#ifndef TENON_TESTS_SUPPORT_OPS_RUN_H
#define TENON_TESTS_SUPPORT_OPS_RUN_H

#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Large enough that an untested op shares its byte with one of a thousand others once in 16,000 times. */
enum { OP_MARK_COUNT = 1 << 24 };

/* NULL on failure. */
static inline atomic_uchar *map_op_marks(const char *path) {
  int file = open(path, O_RDWR | O_CREAT, 0666);
  if (file < 0) return NULL;
  void *marks = MAP_FAILED;
  if (ftruncate(file, OP_MARK_COUNT) == 0)
    marks = mmap(NULL, OP_MARK_COUNT, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return marks == MAP_FAILED ? NULL : marks;
}

static inline size_t op_mark(const char *name) {
  uint64_t hash = 0;
  for (; *name; name++) hash = (hash ^ hash >> 32 ^ (unsigned char)*name) * 0x9e3779b97f4a7c15u;
  return (hash >> 32) % OP_MARK_COUNT;
}

#endif
