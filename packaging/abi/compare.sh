#!/bin/sh
# compare.sh BASELINE NOW: fails if a program built against the first ABI might not run with the second.
set -eu

# The structs that the library hands out one at a time, by pointer, and whose headers say that they grow.
handed_out='tn_comparison tn_convert_report tn_difference tn_layer tn_model_info tn_network tn_numerics_report
  tn_origin tn_received_graph tn_received_run tn_received_value tn_recorded_op tn_recorded_value tn_recording_info'

# Those, and the ones that begin with `size`, may grow at their end. abidiff's suppression for that would hide every
# other change to such a struct too, so the new members are cut off before it looks.
HANDED_OUT=$handed_out awk -F "'" '
  function attribute(key,  i) { for (i = 1; i < NF; i += 2) if ($i ~ " " key "=$") return $(i + 1) }
  BEGIN { for (i = split(ENVIRON["HANDED_OUT"], names, " "); i; i--) grows[names[i]] = 1 }
  /<class-decl / { name = attribute("name"); bits = attribute("size-in-bits") + 0; offset = 0 }
  /<\/class-decl>|<class-decl .*\/>/ { name = "" }
  /<data-member / { offset = attribute("layout-offset-in-bits") + 0 }
  NR == FNR {
    if (name && /<var-decl name=.size. / && offset == 0) grows[name] = is_sized[name] = 1
    if (name in grows && /<var-decl /) { old_bits[name] = bits; old_last[name] = offset }
    next
  }
  name in old_bits && bits >= old_bits[name] {
    if (/<class-decl /) sub("size-in-bits=" FS bits FS, "size-in-bits=" FS old_bits[name] FS)
    if (name in is_sized && /<var-decl / && offset > old_last[name] && offset < old_bits[name]) {
      print name "." attribute("name") " lies within the released struct, where old programs leave any bytes." \
        " Begin new fields with a pointer or a size_t, or with _Alignas(size_t)." >"/dev/stderr"
      status = 1
    }
    if (offset > old_last[name]) next
  }
  { print }
  END { exit status }' "$1" "$2" >"$2.cut"

abidiff --no-added-syms --no-default-suppression "$1" "$2.cut" && exit
echo "$2 breaks $1. If that is meant, raise ABI in the Makefile and run 'make abi-baseline'." >&2
exit 1
