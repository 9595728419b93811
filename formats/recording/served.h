/* What `tenon serve` recorded: an op for each value, as its last output, under TensorFlow's names for a graph that it
 * has rewritten. The attr `_reads`, which release 0.1 did not write, names the node's inputs. */
#ifndef TENON_FORMATS_RECORDING_SERVED_H
#define TENON_FORMATS_RECORDING_SERVED_H

#include "formats/recording/pairing.h"

/* Stores whether a recording is such a one. */
tn_status tn_recording_is_served(tn_scope *s, const tn_recording *recording, bool *is_served);

/* Tenon's name for a served node, in `name`: "while/body/_9/add" is "while/body/add", and "_arg_x_0_0" is "x". NULL on
 * failure. */
const char *tn_served_name(tn_scope *s, tn_text *name, const char *served);

/* Whether ops of a type only steer values, and have no counterpart in Tenon. */
bool tn_is_steering(const char *op_type);

bool tn_is_host_type(const char *op_type);

/* A call in any recording. In a served one, each input and output is an op of its own, at a position or else 0. */
typedef struct tn_recorded_call {
  uint64_t position;
  bool is_served, has_inputs;
  size_t input_count, output_count;
  uint64_t *inputs, *outputs;
  bool is_called_back; /* it ran inside a host call; known once that has been added */
} tn_recorded_call;

/* Starts zeroed. */
typedef struct tn_recorded_calls {
  TN_VECTOR(tn_recorded_call) all; /* in order */
  tn_pairing latest;               /* of each served node and sender */
  tn_pairing threads;              /* each with the ops whose outer one is still to come */
  tn_pairing called_back;          /* the graphs that ran inside host calls, with their ids for threads */
  tn_arena memory;
} tn_recorded_calls;

/* Give this each op in turn. If `is_wanted`, its call is listed: a new one, unless it is a further output of one. */
tn_status tn_calls_add(tn_scope *s, tn_recorded_calls *calls, const tn_reader *reader, bool is_served, bool is_wanted);
void tn_calls_free(const tn_context *context, tn_recorded_calls *calls);

/* Reads a call's op, and its tensors into the scope: a spec for one whose elements are not known, NULL for one that was
 * not sent. */
const tn_recorded_op *tn_call_load(tn_scope *s, tn_reader *reader, const tn_recorded_call *call, tn_list *inputs,
                                   tn_list *outputs);

/* Fails unless such a tensor has its elements, or is of a type that has none. `side` is "input" or "output". */
tn_status tn_require_recorded(tn_scope *s, const tn_recording *recording, const char *side, size_t number,
                              const tn_tensor *tensor);

/* A recorded string attr, or NULL. */
const char *tn_recorded_text(tn_attrs attrs, const char *name);

#endif
