#!/bin/sh
# compare.sh BASELINE NOW: fails if a program built against the first ABI might not run with the second.
set -eu

# A struct that begins with `size` may grow at its end. abidiff's suppression for that would hide every other change to
# such a struct too, so the new members are cut off before it looks.
awk -F "'" '
  function attribute(key,  i) { for (i = 1; i < NF; i += 2) if ($i ~ " " key "=$") return $(i + 1) }
  /<class-decl / { name = attribute("name"); bits = attribute("size-in-bits") + 0 }
  /<\/class-decl>/ { name = "" }
  /<data-member / { offset = attribute("layout-offset-in-bits") + 0 }
  NR == FNR { if (name && /<var-decl name=.size. / && offset == 0) old_bits[name] = bits; next }
  name in old_bits && bits > old_bits[name] {
    if (/<class-decl /) sub("size-in-bits=" FS bits FS, "size-in-bits=" FS old_bits[name] FS)
    else if (offset >= old_bits[name]) next
  }
  { print }' "$1" "$2" >"$2.cut"

abidiff --no-added-syms --no-default-suppression "$1" "$2.cut" && exit
echo "$2 breaks $1. If that is meant, raise ABI in the Makefile and run 'make abi-baseline'." >&2
exit 1
