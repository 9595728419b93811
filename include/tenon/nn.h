/* Typed calls for the common neural network ops. */
#ifndef TENON_NN_H
#define TENON_NN_H

#include <tenon/graph.h>

#endif
