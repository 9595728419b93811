/* A model's lookup tables. Like its variables, they are its own, and all graphs taken from it share them. */
#ifndef TENON_FORMATS_MODEL_TABLES_H
#define TENON_FORMATS_MODEL_TABLES_H

#include "formats/model/model.h"
#include "ops/lookup/lookup.h"

/* The node that fills the tables of a frozen graph has this name, or this attr. */
#define TN_TABLE_INITIALIZER "init_all_tables"
#define TN_ATTR_FILLS_TABLES "_fills_tables"

/* Stores the handle of the table that a node stands for, borrowed; or NULL if it is no such node. */
tn_status tn_model_table_of(const tn_reading *reading, tn_model *model, const tn_source_node *node, tn_tensor **handle);

/* Appends the attr that ties a node to the model, if it needs one: its table, or the folder that it may read in. */
tn_status tn_model_tie_node(const tn_reading *reading, tn_model *model, const tn_source_node *node, const tn_op *op,
                            tn_attr *attrs, size_t *count);

/* Makes the table initializer of a GraphDef its init op, if it has one. */
tn_status tn_model_find_table_initializer(tn_scope *s, tn_model *model);

#endif
