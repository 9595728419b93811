/* Collecting the ops and values of a program. */
#ifndef TENON_INSTRUMENT_H
#define TENON_INSTRUMENT_H

#include <tenon/graph.h>

#endif
