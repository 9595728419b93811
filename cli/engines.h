/* What `convert` shares with the runs that use engines. */
#ifndef TENON_CLI_ENGINES_H
#define TENON_CLI_ENGINES_H

#include "session.h"

/* Loads the oneDNN plugin, unless there is a back end already. That it is missing is no
 * failure; one that is there and cannot be loaded gives a warning. */
void engines_load_backend(tn_scope *s);

/* False if the engines are for the kernels of the library itself. */
bool engines_need_backend(const tn_convert_options *asked);

/* The precision with that name, or FP32 for NULL. */
tn_precision engines_precision(const char *name);

/* Prints the report of a conversion. */
void engines_print_report(const tn_scope *s, const tn_convert_report *report, const tn_convert_options *asked);

#endif
