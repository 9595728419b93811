/* What the import of nodes (import.c) and the raising of control flow (import_flow.c) share. */
#ifndef TENON_FORMATS_MODEL_IMPORT_H
#define TENON_FORMATS_MODEL_IMPORT_H

#include "formats/model/flow.h"

/* What the import of a graph shares with those of the functions that it calls. */
typedef struct importer {
  tn_scope *s;
  tn_model *model;
  const tn_binding *bindings;
  tn_host *stand_in;    /* for unbound nodes */
  tn_graph **functions; /* by sheet; each as it is where no binding by name reaches into it */
  tn_text path;
  int depth;
  size_t body_nodes; /* of ONNX, imported so far; a loop's may be several times */
} importer;

/* What a file's node became. */
typedef struct placement {
  uint32_t node;     /* TN_NO_NODE if it is not needed */
  uint64_t graph_id; /* of the graph or the raised body that `node` is in */
  bool is_fed;
  bool is_switch;        /* all its outputs are the node's one */
  bool has_host_outputs; /* a missing op that is bound: the prototype names its outputs */

  /* The output of a first-generation variable, or of an op that assigns it, is the variable itself, and is read when it
   * is consumed. An Identity of it shares its memory in TensorFlow, and so shows later assignments too. */
  bool is_reference;
  struct placement *variable;
  uint32_t last_access, last_assignment; /* of a variable: nodes of the graph */
  const tn_tensor *handle;               /* of a variable */
} placement;

typedef struct sheet_import {
  importer *shared;
  tn_scope *s;
  tn_reading reading;
  const tn_cut *cut; /* NULL in a function */
  tn_graph *graph;
  placement *placed;
  tn_flow *flow;
  struct tn_enclosure *enclosure; /* of a raised body, which shares `placed` with the graph around it; else NULL */
  tn_arena arena;                 /* rewound after each node */
} sheet_import;

/* Adds a node that is not one of control flow, once all that it needs has been added. */
tn_status tn_import_node(sheet_import *im, uint32_t number);

/* Clears what a node became in an earlier body, and makes it this graph's. */
placement *tn_import_start_placement(sheet_import *im, uint32_t number);

/* The value that a link reads. */
tn_status tn_import_follow(sheet_import *im, const tn_link *link, tn_edge *edge);

/* The node of this graph that a control link waits for, or TN_NO_NODE. */
uint32_t tn_import_control(const sheet_import *im, const tn_link *link);

/* Adds the units of a region, with its branches and loops raised. */
tn_status tn_import_region(sheet_import *im, uint32_t region, const tn_order *roots);

/* Makes a value from around a raised body an input of it. */
tn_status tn_import_capture(sheet_import *im, const tn_link *link, tn_edge *edge);

/* Gives a first-generation variable a node in this graph, for as long as that is being built. */
tn_status tn_import_borrow(sheet_import *im, placement *variable);

#endif
