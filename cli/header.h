/* What the files that read a library's header share. */
#ifndef TENON_CLI_HEADER_H
#define TENON_CLI_HEADER_H

#include "clang.h"
#include <tenon/declaration.h>

/* Opens the headers of --header, and then `last` unless it is NULL, as -I and -D say. */
tn_status header_open(tn_scope *s, c_unit *unit, const char *last, const char *lines);

/* Fails, naming the parameter and both types, unless the header's function is as the prototype takes it to be. */
tn_status header_compare(tn_scope *s, const tn_declared *function, c_cursor declaration);

/* Whether prototypes know a name of a type by themselves, as they do size_t. */
bool is_standard_type(const char *name);

/* Whether a struct holds nothing but numbers, and so can be written out in full. */
bool is_plain_struct(c_type type);

/* A type in the words of prototypes, without `const`. */
const char *spell_type(c_type type);

#endif
