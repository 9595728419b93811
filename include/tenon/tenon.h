/* Tenon: a small tensor executor. The conventions that every call follows are in base.h. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/array.h>
#include <tenon/attr.h>
#include <tenon/base.h>
#include <tenon/callback.h>
#include <tenon/context.h>
#include <tenon/control.h>
#include <tenon/declaration.h>
#include <tenon/engine.h>
#include <tenon/function.h>
#include <tenon/graph.h>
#include <tenon/host.h>
#include <tenon/instrument.h>
#include <tenon/io.h>
#include <tenon/kernel.h>
#include <tenon/math.h>
#include <tenon/model.h>
#include <tenon/nn.h>
#include <tenon/op.h>
#include <tenon/plugin.h>
#include <tenon/record.h>
#include <tenon/scope.h>
#include <tenon/tensor.h>

#endif
