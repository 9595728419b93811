#!/bin/bash
# Shows on small samples that the ABI check and the layer check pass what they should, and nothing else.
# ABIDW holds the command that `make check-abi` describes a library with.
set -euo pipefail
checkout=$PWD scratch=$(mktemp -d) passed=0
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect passes|fails WHAT COMMAND...
expect() {
  local got=passes
  "${@:3}" >log 2>&1 || got=fails
  [ $got = "$1" ] || { echo "the check $got on: $2" && cat log && exit 1; } >&2
  passed=$((passed + 1))
}

# describe EDIT OUT
describe() {
  mkdir -p include/tenon
  sed "$1" >include/tenon/sample.h <<'END'
typedef enum tn_kind { TN_A, TN_B } tn_kind;
typedef struct tn_pair { int count; } tn_pair;
typedef struct tn_options { unsigned long size; int a; int b; tn_pair *pair; } tn_options;
typedef struct tn_watch { unsigned long size; char skip; } tn_watch;
typedef struct tn_layer { long rank; char clears; } tn_layer;
typedef struct tn_opaque tn_opaque;
END
  sed "$1" >sample.c <<'END'
#include "include/tenon/sample.h"
struct tn_opaque { int hidden; };
int tn_run(const tn_options *options, tn_kind kind, tn_opaque *opaque) { return 0; }
const tn_layer *tn_look(const tn_watch *watch) { return 0; }
END
  cc -g -shared -fPIC sample.c -o libsample.so
  $ABIDW libsample.so --out-file "$2"
}

abi() {
  describe "$2" now.abi
  expect "$1" "$2" sh "$checkout/packaging/abi/compare.sh" baseline.abi now.abi
}

describe '' baseline.abi
abi passes 's/^int tn_run/void tn_added(void) {}\n&/'
abi passes 's/TN_B/TN_B, TN_C/'
abi passes 's/int hidden/long first, hidden/'
abi passes 's/\*pair;/*pair; long added;/'
abi passes 's/char skip;/char skip; tn_pair *added; char more;/'
abi passes 's/char clears;/char clears, added; long more;/'
abi fails 's/char skip;/char skip, in_the_padding;/'
abi fails 's/char skip;/long skip;/'
abi fails 's/long rank;/long rank, added;/'
abi fails 's/ char clears;//'
abi fails 's/tn_run/tn_renamed/'
abi fails 's/tn_kind kind/double kind/'
abi fails 's/TN_A, TN_B/TN_B, TN_A/'
abi fails 's/int a;/long added; int a;/'
abi fails 's/int a; int b;/int b; int a;/; s/\*pair;/*pair; long added;/'
abi fails 's/int a;/float a;/; s/\*pair;/*pair; long added;/'
abi fails 's/int count;/int count, added;/; s/\*pair;/*pair; long added;/'

# layers passes|fails FILE HEADER
layers() {
  mkdir -p "$(dirname "$2")"
  echo "#include $3" >"$2"
  expect "$1" "$2 includes $3" awk -f "$checkout/mk/layers.awk" "$2"
}

layers passes formats/a.c '"ops/a.h"'
layers passes cli/a.c '<tenon/tenon.h>'
layers passes ops/engine/onednn/a.c '"ops/engine/onednn/a.h"'
layers fails executor/run/a.c '"ops/a.h"'
layers passes executor/run/a.c '"executor/op/a.h"'
layers fails executor/op/a.c '"executor/run/a.h"'
layers fails executor/a.c '<tenon/base.h>'
layers fails ops/math/a.c '<formats/a.h>'
layers fails formats/a.c '"../callbacks/a.h"'
layers fails callbacks/a.c '"cli/a.h"'
layers fails include/tenon/a.h '"executor/base/a.h"'
layers fails cli/a.c '"executor/base/a.h"'
layers fails ops/engine/onednn/a.c '"ops/a.h"'
echo "checks: $passed passed, 0 failed"
