#!/bin/sh
# compare.sh BASELINE NOW: fails if a program built against the first ABI might not run with the second.
set -eu
abidiff --no-added-syms --no-default-suppression "$1" "$2" && exit
echo "$2 breaks $1. If that is meant, raise ABI in the Makefile and run 'make abi-baseline'." >&2
exit 1
