/* Tensors from and to files and text. */
#ifndef TENON_IO_H
#define TENON_IO_H

#include <tenon/graph.h>

#endif
