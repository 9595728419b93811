/* Typed calls for the common arithmetic ops. */
#ifndef TENON_MATH_H
#define TENON_MATH_H

#include <tenon/graph.h>

#endif
