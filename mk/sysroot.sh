#!/bin/sh
# sysroot.sh FOLDER ARCHITECTURE PACKAGE...: unpacks Debian's packages for another processor, with all that they need,
# into a folder. apt keeps its lists there too, so the system's own packages and architectures stay as they are.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
root=$(realpath "$1") architecture=$2
shift 2

apt() {
  apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt" "$@"
}

: >"$root/apt/status"
apt update || echo "sysroot: some package lists could not be updated; going on with those at hand" >&2
apt install --yes --download-only --no-install-recommends "$@"
for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done

find "$root" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
