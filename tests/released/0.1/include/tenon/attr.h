/* Attrs: the named constants that an op is issued with. */
#ifndef TENON_ATTR_H
#define TENON_ATTR_H

#include <tenon/tensor.h>

typedef enum tn_attr_kind {
  TN_ATTR_INT = 1,
  TN_ATTR_FLOAT,
  TN_ATTR_BOOL,
  TN_ATTR_STRING,
  TN_ATTR_TYPE,
  TN_ATTR_SHAPE,
  TN_ATTR_TENSOR,
  TN_ATTR_GRAPH, /* a body, as of If and While */
  TN_ATTR_OBJECT /* any counted object, such as a host; never stored in a file */
} tn_attr_kind;

/* One value, or a list of `count` values. It borrows all that it points to. Make one with the functions below. */
typedef struct tn_attr {
  const char *name;
  tn_attr_kind kind;
  bool is_list;
  size_t count; /* 1 unless a list */
  union {
    int64_t integer;
    double real;
    bool boolean;
    tn_string string;
    tn_dtype type;
    tn_shape shape;
    tn_tensor *tensor;
    tn_graph *graph;
    void *object;
    const void *items;
    const int64_t *integers;
    const double *reals;
    const bool *booleans;
    const tn_string *strings;
    const tn_dtype *types;
    const tn_shape *shapes;
    tn_tensor *const *tensors;
    tn_graph *const *graphs;
  } as;
} tn_attr;

typedef struct tn_attrs {
  size_t count;
  const tn_attr *items;
} tn_attrs;

/* As in TN_ATTRS(tn_attr_bool("transpose_a", true)). They last as TN_LIST does. */
#define TN_ATTRS(...) TN_PAIR(tn_attrs, tn_attr, __VA_ARGS__)
#define TN_NO_ATTRS TN_EMPTY_PAIR(tn_attrs, 0)

/* Each makes an attr of one value. */
TN_API tn_attr tn_attr_int(const char *name, int64_t value);
TN_API tn_attr tn_attr_float(const char *name, double value);
TN_API tn_attr tn_attr_bool(const char *name, bool value);
TN_API tn_attr tn_attr_string(const char *name, const char *text);
TN_API tn_attr tn_attr_type(const char *name, tn_dtype value);
TN_API tn_attr tn_attr_shape(const char *name, tn_shape value);
TN_API tn_attr tn_attr_tensor(const char *name, tn_tensor *value);
TN_API tn_attr tn_attr_graph(const char *name, tn_graph *value);

/* Makes a list; `items` has the C type of the union's member for that kind. */
TN_API tn_attr tn_attr_list(const char *name, tn_attr_kind kind, size_t count, const void *items);

/* Makes a list of integers, as in tn_attr_ints("strides", TN_SHAPE(1, 2, 2, 1)). */
TN_API tn_attr tn_attr_ints(const char *name, tn_shape values);

/* The attr of that name, or NULL. */
TN_API const tn_attr *tn_attrs_find(tn_attrs attrs, const char *name);

#endif
