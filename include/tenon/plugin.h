/* Shared libraries that register ops. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <tenon/graph.h>

#endif
