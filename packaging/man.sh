#!/bin/sh
# man.sh COMMAND...: prints the man page. It is made from the command's own help, so the two cannot differ.
set -eu
overview=$("$@" --help)

escape() { sed "s/\\\\/\\\\e/g; s/-/\\\\-/g; s/'/\\\\(aq/g; s/^\\./\\\\\\&./"; }

cat <<END
.TH TENON 1 "" "$("$@" --version)" "User Commands"
.nh
.ad l
.SH NAME
tenon \\- run, watch and convert TensorFlow and ONNX models, with any C function as an op
.SH SYNOPSIS
.B tenon
.IR COMMAND " [" ARGUMENT ]...
.SH COMMANDS
END

for name in $(printf '%s\n' "$overview" | awk '/^$/ { listing = 0 } listing { print $1 } /^Commands:/ { listing = 1 }'); do
  help=$("$@" "$name" --help)
  printf '%s\n' "$help" | escape | awk '
    sub(/^Usage: /, "") { print ".SS " $0; next }
    /^Options:/ { part = "options"; next }
    /^Example:/ { part = "example"; print ".PP\nExample:\n.IP\n.EX"; next }
    /^$/ { if (!part && NR > 2) print ".PP"; next }
    part == "options" && sub(/^  \\-/, "\\-") { sub(/  +/, "\n"); print ".TP\n.B " $0; next }
    part { sub(/^ +/, "") }
    { print }
    END { if (part == "example") print ".EE" }'
done

echo '.SH EXIT STATUS'
printf '%s\n' "$overview" | sed -n 's/^Exit status: //p'
