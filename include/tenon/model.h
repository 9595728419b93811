/* TensorFlow's models: loading, binding and saving. */
#ifndef TENON_MODEL_H
#define TENON_MODEL_H

#include <tenon/graph.h>

#endif
