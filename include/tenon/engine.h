/* Handing parts of a graph to a back end. */
#ifndef TENON_ENGINE_H
#define TENON_ENGINE_H

#include <tenon/graph.h>

#endif
