/* Which readers a file says that it is for. */
#ifndef TENON_FORMATS_TENSORFLOW_VERSIONS_H
#define TENON_FORMATS_TENSORFLOW_VERSIONS_H

#include "executor/base/scope.h"
#include "formats/tensorflow/graph.pb-c.h"

/* Tenon reads files as TensorFlow 2.19 does. */
enum { TN_GRAPH_CONSUMER = 2129, TN_CHECKPOINT_CONSUMER = 1 };

/* `versions` may be NULL. */
static inline tn_status tn_check_consumer(tn_scope *s, const TnPb__Versions *versions, int consumer) {
  if (versions && versions->min_consumer > consumer)
    return tn_fail(s, TN_UNSUPPORTED, "it needs a reader of version %d or later (min_consumer), and Tenon's is %d",
                   versions->min_consumer, consumer);
  for (size_t i = 0; versions && i < versions->n_bad_consumers; i++)
    if (versions->bad_consumers[i] == consumer)
      return tn_fail(s, TN_UNSUPPORTED, "it says that a reader of version %d, as Tenon is, misreads it (bad_consumers)",
                     consumer);
  return TN_OK;
}

#endif
