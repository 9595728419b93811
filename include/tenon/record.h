/* Recording ops, and reading, replaying and comparing recordings. */
#ifndef TENON_RECORD_H
#define TENON_RECORD_H

#include <tenon/graph.h>

#endif
