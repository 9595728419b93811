/* Any C function as an op, from its prototype. */
#ifndef TENON_HOST_H
#define TENON_HOST_H

#include <tenon/graph.h>

#endif
