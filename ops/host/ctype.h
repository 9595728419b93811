/* C's types, and values on their way into and out of them. */
#ifndef TENON_OPS_HOST_CTYPE_H
#define TENON_OPS_HOST_CTYPE_H

#include "executor/op/call.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow integer is read from the start of a wide one");

typedef enum tn_ctype {
  TN_C_VOID,
  TN_C_CHAR, /* plain char, which is text */
  TN_C_BOOL,
  TN_C_INT8,
  TN_C_UINT8,
  TN_C_INT16,
  TN_C_UINT16,
  TN_C_INT32,
  TN_C_UINT32,
  TN_C_INT64,
  TN_C_UINT64,
  TN_C_FLOAT,
  TN_C_DOUBLE,
  TN_C_LONG_DOUBLE,
  TN_C_FLOAT_COMPLEX,
  TN_C_DOUBLE_COMPLEX,
  TN_C_LONG_DOUBLE_COMPLEX,
  TN_C_POINTER,
  TN_C_STRING, /* a char * in a list, or one that the function stores */
  TN_C_OBJECT, /* a void * that travels as a resource */
  TN_C_STRUCT
} tn_ctype;

typedef struct tn_ctype_facts {
  const char *name;
  tn_dtype dtype; /* that it travels as */
  uint8_t size, alignment;
} tn_ctype_facts;

extern const tn_ctype_facts tn_ctypes[TN_C_STRUCT + 1];

static inline bool tn_ctype_is_integer(tn_ctype ctype) { return ctype >= TN_C_BOOL && ctype <= TN_C_UINT64; }
static inline bool tn_ctype_is_floating(tn_ctype ctype) { return ctype >= TN_C_FLOAT && ctype < TN_C_POINTER; }
static inline bool tn_ctype_is_complex(tn_ctype ctype) { return ctype >= TN_C_FLOAT_COMPLEX && ctype < TN_C_POINTER; }

static inline bool tn_ctype_is_text(tn_ctype ctype) { return ctype == TN_C_CHAR || ctype == TN_C_STRING; }

/* The type of a complex number's parts; any other type itself. */
static inline tn_ctype tn_ctype_part(tn_ctype ctype) {
  return tn_ctype_is_complex(ctype) ? ctype - TN_C_FLOAT_COMPLEX + TN_C_FLOAT : ctype;
}

/* Whether a tensor of `dtype` holds the very bytes of `ctype`, or strings for its text. */
static inline bool tn_ctype_is(tn_ctype ctype, tn_dtype dtype) {
  return tn_ctypes[ctype].dtype == dtype && ctype != TN_C_LONG_DOUBLE && ctype != TN_C_LONG_DOUBLE_COMPLEX;
}

enum { TN_MAX_EXTENTS = 8 };

/* A number, an array of numbers or a pointer within a type. Nested structs are flattened. */
typedef struct tn_cfield {
  const char *name; /* "" if the type is no struct */
  tn_ctype ctype;
  size_t offset, bytes;
  int rank;
  int64_t dims[TN_MAX_EXTENTS];
} tn_cfield;

typedef struct tn_clayout {
  tn_ctype ctype;
  size_t size, alignment;
  size_t field_count;
  tn_cfield *fields;
} tn_clayout;

/* Room for any value but a struct. */
typedef union tn_ccell {
  void *pointer;
  uint64_t word;
  long double widest[2];
} tn_ccell;

/* Holds every value of every integer type. */
typedef __int128 tn_wide;

/* What a formula gives. */
typedef struct tn_cvalue {
  enum { TN_CVALUE_UNKNOWN, TN_CVALUE_INTEGER, TN_CVALUE_REAL, TN_CVALUE_TEXT, TN_CVALUE_LIST } kind;
  union {
    tn_wide integer;
    double real;
    tn_string text;
    const tn_attr *list;
  };
} tn_cvalue;

static inline tn_cvalue tn_cvalue_integer(tn_wide integer) {
  return (tn_cvalue){.kind = TN_CVALUE_INTEGER, .integer = integer};
}
static inline tn_cvalue tn_cvalue_real(double real) { return (tn_cvalue){.kind = TN_CVALUE_REAL, .real = real}; }
static inline tn_cvalue tn_cvalue_text(tn_string text) { return (tn_cvalue){.kind = TN_CVALUE_TEXT, .text = text}; }

/* A failure that is kept apart from any scope, so that any thread can have one. */
typedef struct tn_fault {
  const tn_context *context;
  tn_status code;
  char text[480];
} tn_fault;

/* Returns false. */
bool tn_fault_set(tn_fault *fault, tn_status code, const char *format, ...) TN_PRINTF(3);

/* For "%s" in a message. */
const char *tn_cvalue_format(const tn_context *context, tn_cvalue value, char buffer[48]);
#define TN_CVALUE_TEXT_OF(fault, value) tn_cvalue_format((fault)->context, value, (char[48]){0})

/* Reads a number; of a complex one, the real part. */
tn_cvalue tn_cvalue_load(tn_ctype ctype, const void *from);

/* Writes a known value, or fails with a message about `name` if the type cannot hold it. Floats are rounded. */
bool tn_cvalue_store(tn_cvalue value, tn_ctype ctype, void *to, const char *name, tn_fault *fault);

/* Whether `ctype` holds every value of `dtype`; and whether it can be rounded to `dtype`, or is that already. */
bool tn_ctype_takes(tn_ctype ctype, tn_dtype dtype);
bool tn_ctype_gives(tn_ctype ctype, tn_dtype dtype);

/* The conversions that these two allow, between types that differ. */
void tn_ctype_widen(tn_ctype ctype, void *to, const tn_tensor *from);
void tn_ctype_round(tn_ctype ctype, const void *from, tn_dtype dtype, void *to, size_t count);

/* memcpy, with no call for the sizes of numbers. */
static inline void tn_copy_small(void *to, const void *from, size_t bytes) {
  if (bytes == 4)
    __builtin_memcpy(to, from, 4);
  else if (bytes == 8)
    __builtin_memcpy(to, from, 8);
  else if (bytes == 16)
    __builtin_memcpy(to, from, 16);
  else
    __builtin_memcpy(to, from, bytes);
}

#endif
