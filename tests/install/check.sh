#!/bin/bash
# check.sh VERSION, or `make test-install`: installs from the source archive and from a clone of the repository, removes
# each build, and uses what was installed from outside the checkout.
# shellcheck disable=SC2046 # pkg-config prints several words
set -euo pipefail
version=$1 checkout=$PWD scratch=$(mktemp -d) passed=0
trap 'rm -rf "$scratch"' EXIT
unset LD_LIBRARY_PATH

fail() {
  echo "install: $*" >&2
  exit 1
}

# prints TEXT COMMAND...
prints() {
  local got
  got=$("${@:2}" 2>&1) || fail "${*:2} exits with $? and prints: $got"
  [[ $got == *"$1"* ]] || fail "${*:2} prints '$got', without '$1'"
  passed=$((passed + 1))
}

# Without optimisation, the builds take a fifth of the time.
build() { make --silent --no-print-directory BUILD=build CFLAGS=-O0 WERROR=1 "$@"; }

check_command() {
  local tenon=$1/bin/tenon
  prints "tenon $version" "$tenon" --version
  local run=("$tenon" run demo/dial.pb --input audio=demo/call.npy --bind
    "tone_levels=$PWD/libtones.so:stateless void tone_levels(int n, const float frame[n], float levels[8])")
  prints '["4", "4", "4", " ", "2"' "${run[@]}"
  prints '["4", "4", "4", " ", "2"' "${run[@]}" --engines --require-engines # fails without the engine plugin
}

check_man_page() {
  local name option
  for name in $("$1/bin/tenon" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
    sed -n "/^.SS tenon $name /,/^.EE/{s/\\\\-/-/g; p}" "$1/share/man/man1/tenon.1" >section
    for option in $("$1/bin/tenon" "$name" --help | grep -oE '^  --[a-z0-9-]+'); do
      grep -qE -- "^.B $option( |\[|$)" section || fail "the man page lacks $name $option"
    done
  done
  prints '.SS tenon run ' cat "$1/share/man/man1/tenon.1"
}

# check_programs PREFIX LIBDIR CC CXX
check_programs() {
  local strict=(-Wall -Wextra -Wno-unused-parameter -pedantic -Werror) page libraries program
  local -x PKG_CONFIG_PATH=$2/pkgconfig
  page=$(<first_page.out) libraries=$(pkg-config --static --libs tenon)
  mkdir -p by_hand
  prints "$version" pkg-config --modversion tenon
  $3 -std=c11 "${strict[@]}" first_page.c $(pkg-config --cflags --libs tenon) -Wl,-rpath,"$2" -o by_hand/as_c
  $4 -std=c++11 "${strict[@]}" first_page.cpp $(pkg-config --cflags --libs tenon) -Wl,-rpath,"$2" -o by_hand/as_cpp
  # shellcheck disable=SC2086
  $3 -std=c11 first_page.c $(pkg-config --cflags tenon) ${libraries/-ltenon/-l:libtenon.a} -o by_hand/static
  $3 -std=c11 receiver.c $(pkg-config --cflags --libs tenon-stream) -Wl,-rpath,"$2" -o by_hand/receiver

  rm -rf by_cmake
  cmake -S . -B by_cmake -DCMAKE_PREFIX_PATH="$1" -DCMAKE_C_COMPILER="$3" -DCMAKE_CXX_COMPILER="$4" >/dev/null
  MAKEFLAGS='' cmake --build by_cmake >/dev/null

  for program in by_{hand,cmake}/{as_c,as_cpp,static}; do prints "$page" "$program"; done
  for program in by_{hand,cmake}/receiver by_cmake/static_receiver; do prints 'listening on 127.0.0.1:' "$program"; done
  for program in by_{hand,cmake}/as_c; do prints "=> $2/libtenon.so.${version%%.*} " ldd "$program"; done
  [[ $(ldd by_{hand,cmake}/static) != *libtenon* ]] || fail "a static program needs libtenon.so"

  $3 demo/{demo,tones}.c $(pkg-config --cflags --libs tenon) -lm -Wl,-rpath,"$2" -o by_hand/demo
  prints 'Heard:   5550142' by_hand/demo demo/dial.pb 5550142
}

# check_installed PREFIX LIBDIR
check_installed() {
  cd "$scratch/user"
  check_command "$1"
  check_man_page "$1"
  check_programs "$1" "$2" gcc g++
  check_programs "$1" "$2" clang clang++
}

# check_uninstall FOLDER SETTING...
check_uninstall() {
  touch "$1/not_ours"
  (cd "$checkout" && build uninstall "${@:2}")
  [ "$(find "$1" ! -type d -o -name tenon)" = "$1/not_ours" ] || fail "uninstall leaves: $(find "$1" ! -type d)"
}

mkdir "$scratch/user"
cp -r examples/{first_page.c,first_page.out,demo} tests/install/{CMakeLists.txt,receiver.c} "$scratch/user"
cp examples/first_page.c "$scratch/user/first_page.cpp"
gcc -shared -fPIC examples/demo/tones.c -lm -o "$scratch/user/libtones.so"

echo "from the archive, with gcc"
archive=tenon-$version.tar.gz prefix=$scratch/from_archive
build dist BUILD="$scratch"
tar -xzf "$scratch/$archive" -C "$scratch"
cd "$scratch/tenon-$version"
(umask 077 && build install CC=gcc PREFIX="$prefix")
[ -z "$(find "$prefix" ! -perm -o+r)" ] || fail "not everyone can read: $(find "$prefix" ! -perm -o+r)"
build dist
cmp "build/$archive" "$scratch/$archive" || fail "the archive does not reproduce itself"
build deb CC=gcc >/dev/null
mv build/tenon_"$version"_*.deb "$scratch/tenon.deb"
rm -rf "$scratch/tenon-$version"
check_installed "$prefix" "$prefix/lib"
mv "$prefix" "$scratch/moved" && check_command "$scratch/moved"
check_uninstall "$scratch/moved" PREFIX="$scratch/moved"

echo "from the Debian package"
prints libopenblas dpkg-deb --field "$scratch/tenon.deb" Recommends
dpkg-deb --extract "$scratch/tenon.deb" "$scratch/deb"
LD_LIBRARY_PATH=$scratch/deb/usr/lib/$(gcc -print-multiarch) check_command "$scratch/deb/usr"

if [ -e "$checkout/.git" ]; then
  echo "from a clone, with clang, through DESTDIR"
  prefix=$scratch/from_clone
  settings=(PREFIX="$prefix" LIBDIR="$prefix/lib/$(gcc -print-multiarch)" DESTDIR="$scratch/stage")
  git -c advice.detachedHead=false clone --quiet "$checkout" "$scratch/clone"
  cd "$scratch/clone"
  build install CC=clang "${settings[@]}"
  rm -rf "$scratch/clone"
  [ ! -e "$prefix" ] || fail "install wrote outside DESTDIR"
  cp -a "$scratch/stage$prefix" "$prefix"
  check_uninstall "$scratch/stage" "${settings[@]}"
  check_installed "$prefix" "$prefix/lib/$(gcc -print-multiarch)"
fi
echo "install: $passed passed, 0 failed"
