/* What a prototype takes its C functions to be, for comparing that with their real declarations. */
#ifndef TENON_DECLARATION_H
#define TENON_DECLARATION_H

#include <tenon/host.h>

typedef enum tn_declared_kind {
  TN_DECLARED_VOID,
  TN_DECLARED_BOOL,
  TN_DECLARED_CHAR,
  TN_DECLARED_SIGNED,
  TN_DECLARED_UNSIGNED,
  TN_DECLARED_REAL,
  TN_DECLARED_COMPLEX,
  TN_DECLARED_POINTER,
  TN_DECLARED_STRUCT,
  TN_DECLARED_FUNCTION
} tn_declared_kind;

/* A function, a parameter, a field, or what a pointer points to. It only grows at the end. */
typedef struct tn_declared {
  const char *name; /* may be "" */
  const char *type; /* for messages, as in "float *" */
  tn_declared_kind kind;
  size_t size;     /* of one element */
  size_t count;    /* of elements, by the extents that are constants */
  size_t offset;   /* of a field */
  bool is_open;    /* there are other extents too */
  bool is_written; /* the elements are an output, and no input */
  /* A function's result; or what a pointer points to, which is NULL if that may be anything. */
  const struct tn_declared *target;
  size_t member_count;
  const struct tn_declared *const *members; /* a function's parameters, or a struct's fields */
  size_t variadic_from;                     /* the parameter that follows `...`; 0 if there is none */
  const struct tn_declared *next;           /* function */
} tn_declared;

/* The host's function, followed by those that make or release something for it. They last until the scope is reset. */
TN_API const tn_declared *tn_host_declarations(tn_scope *s, const tn_host *host);

#endif
