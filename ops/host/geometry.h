/* The values of a prototype's names, and the sizes of its parameters, for one set of inputs. */
#ifndef TENON_OPS_HOST_GEOMETRY_H
#define TENON_OPS_HOST_GEOMETRY_H

#include "ops/host/prototype.h"

typedef struct tn_param_size {
  tn_ccell cell; /* the value, if it is a fixed scalar or pointer */
  int64_t bytes; /* of one position; these are TN_UNKNOWN where nothing tells */
  int64_t dims[TN_MAX_EXTENTS];
} tn_param_size;

typedef struct tn_host_geometry {
  const tn_prototype *prototype;
  const tn_attrs *attrs; /* NULL if they are not known */
  tn_cvalue *symbols;
  tn_param_size *sizes; /* the result's too */
} tn_host_geometry;

/* The bytes that a geometry needs; and one in such a block, with nothing known. */
size_t tn_host_geometry_bytes(const tn_prototype *prototype);
tn_host_geometry tn_host_geometry_start(const tn_prototype *prototype, const tn_attrs *attrs, void *block);

/* Works out all that the shapes tell, and checks them. The inputs have the ranks that they need, or are NULL. */
bool tn_host_geometry_solve(const tn_host_geometry *geometry, tn_tensor *const *inputs, tn_fault *fault);

/* Then, for each position, the same for what varies with the strings that `cursors` point to. */
bool tn_host_geometry_update(const tn_host_geometry *geometry, tn_tensor *const *inputs, const char *const *cursors,
                             tn_fault *fault);

/* Writes the shape of one position of a port, with reported lengths unknown, and returns its rank. */
int tn_host_port_dims(const tn_host_port *port, const tn_param_size *size, int64_t *dims);

/* One of the `count` elements that a parameter is fixed to or checked against. */
bool tn_host_geometry_element(const tn_host_geometry *geometry, const tn_param *param, size_t index, size_t count,
                              tn_cvalue *value, tn_fault *fault);

/* Writes all `count` elements of a fixed parameter. */
bool tn_host_geometry_fill(const tn_host_geometry *geometry, const tn_param *param, size_t count, char *to,
                           tn_fault *fault);

/* Verifies one position of a checked input, which is in its C type. */
bool tn_host_geometry_verify(const tn_host_geometry *geometry, const tn_param *param, const char *data,
                             tn_fault *fault);

#endif
