#!/bin/sh
# Installs those of the given Debian or Ubuntu packages that are missing.
set -eu

fail() {
  echo "setup: $*" >&2
  exit 1
}

command -v dpkg-query >/dev/null && command -v apt-get >/dev/null ||
  fail "this is not Debian or Ubuntu. Install what these packages hold, then leave out 'setup': $*"

missing=
for package; do
  dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
    missing="$missing $package"
done
if [ -z "$missing" ]; then
  echo "setup: all packages are installed"
  exit
fi

as_root=
if [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || fail "there is no sudo. As root, run: apt-get install$missing"
  as_root=sudo
fi
echo "setup: installing$missing"
$as_root apt-get update || echo "setup: some package lists could not be updated; going on with those at hand" >&2
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing
