/* Functions that are traced once for each type of their arguments. */
#ifndef TENON_FUNCTION_H
#define TENON_FUNCTION_H

#include <tenon/graph.h>

#endif
