/* TensorFlow's checkpoints: PREFIX.index, and the shards PREFIX.data-NNNNN-of-NNNNN. */
#ifndef TENON_FORMATS_TENSORFLOW_CHECKPOINT_H
#define TENON_FORMATS_TENSORFLOW_CHECKPOINT_H

#include "executor/tensor/tensor.h"

typedef struct tn_checkpoint tn_checkpoint;

/* Reads the index. Each error names the file at fault. */
tn_checkpoint *tn_checkpoint_open(tn_scope *s, const char *prefix);

/* NULL is ignored. */
void tn_checkpoint_close(tn_checkpoint *checkpoint);

/* An entry with its checksum verified, which the caller owns; a large one may be mapped. `slice` is "" for all of it,
 * or as in RestoreV2: the whole shape, then "START,LENGTH" or "-" for each dimension, as in "10 4 0,5:-". */
tn_tensor *tn_checkpoint_read(tn_scope *s, tn_checkpoint *checkpoint, tn_string key, const char *slice);

/* Verifies the entries that have not been read, so that no damage to a shard goes unnoticed. */
tn_status tn_checkpoint_verify_rest(tn_scope *s, tn_checkpoint *checkpoint);

/* Writes one shard. The keys are sorted bytewise and not empty; the values are of plain types or strings. */
tn_status tn_checkpoint_write(tn_scope *s, const char *prefix, size_t count, const char *const *keys,
                              tn_tensor *const *values);

#endif
