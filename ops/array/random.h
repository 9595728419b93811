/* What the two generators of random numbers share. */
#ifndef TENON_OPS_ARRAY_RANDOM_H
#define TENON_OPS_ARRAY_RANDOM_H

#include "executor/op/call.h"

enum { TN_OP_DRAWS = TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS };

/* A number for this run of a stateful op, from its seeds and the count of the scope's earlier runs. */
tn_status tn_random_stream(tn_call *call, uint64_t *stream);

/* The check of an op whose first input is the shape to fill. */
tn_status tn_check_drawing(tn_call *call);

/* The bits in the fraction of a float type. */
int tn_fraction_bits(tn_dtype dtype);

#endif
