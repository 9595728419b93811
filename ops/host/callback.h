/* Callbacks: callback.c gives one its host or graph, and answer.c runs that when C calls. */
#ifndef TENON_OPS_HOST_CALLBACK_H
#define TENON_OPS_HOST_CALLBACK_H

#include "ops/host/call.h"

/* One input of the op that answers. */
typedef struct tn_answer_input {
  const tn_host_port *port;
  tn_ctype wider;   /* the type that a graph takes, if that is not the port's; else TN_C_VOID */
  int leading_ones; /* a model may want a batch of one */
} tn_answer_input;

struct tn_host_answerer {
  const tn_host *owner;
  const tn_prototype *prototype;
  const tn_host *host; /* or else: */
  const tn_graph *graph;
  size_t input_count;
  tn_answer_input *inputs;
  tn_attr kernel_types; /* for a host that is a kernel */
  bool has_geometry;    /* some parameter has extents or a value */
  ffi_cif cif;
  /* The first error on a thread of the library's own, which waits here for a call to report it. */
  pthread_mutex_t stray_lock;
  tn_fault stray;
};

/* The function behind each closure; `user` is the answerer. */
void tn_callback_answer(ffi_cif *cif, void *returned, void **arguments, void *user);

#endif
