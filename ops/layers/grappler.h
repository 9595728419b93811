/* The fused ops that TensorFlow's graph optimiser leaves in some frozen files. */
#ifndef TENON_OPS_LAYERS_GRAPPLER_H
#define TENON_OPS_LAYERS_GRAPPLER_H

#include <stdbool.h>

/* Whether that is the name of one. No other op whose name starts with '_' may come from a file. */
bool tn_is_grappler_op(const char *name);

#endif
