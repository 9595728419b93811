#include "ops/builtin.h"

tn_status tn_fuse_elementwise(tn_scope *s, tn_graph *graph) {
  (void)s, (void)graph;
  return TN_OK;
}
