/* Typed calls for the common ops that rearrange tensors. */
#ifndef TENON_ARRAY_H
#define TENON_ARRAY_H

#include <tenon/graph.h>

#endif
