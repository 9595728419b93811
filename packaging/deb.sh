#!/bin/sh
# deb.sh FOLDER VERSION OUT: packs what `make install` has put into FOLDER/debian/tenon, and leaves the package in OUT.
set -eu
umask 022
version=$2 out=$(realpath "$3") sources=$PWD root=debian/tenon
cd "$1"

binaries=$(find $root/usr/bin/* $root/usr/lib/*/*.so* -type f)
# shellcheck disable=SC2086 # one word for each file
strip --strip-unneeded $binaries
strip --strip-debug --enable-deterministic-archives $root/usr/lib/*/*.a
gzip -9n $root/usr/share/man/man1/tenon.1
install -D -m 644 -t $root/usr/share/doc/tenon "$sources"/docs/*.*

mkdir $root/DEBIAN
echo 'activate-noawait ldconfig' >$root/DEBIAN/triggers
find $root/usr/lib -type l -name '*.so.*' -printf '%f\n' | sort |
  sed "s/\.so\./ /; s/\$/ tenon (>= $version)/" >$root/DEBIAN/shlibs
(cd $root && find usr -type f | LC_ALL=C sort | xargs md5sum >DEBIAN/md5sums)

# dpkg-shlibdeps wants to stand in a source package.
printf 'Source: tenon\n\nPackage: tenon\nArchitecture: any\n' >debian/control
# shellcheck disable=SC2086
depends=$(dpkg-shlibdeps -O -xtenon --warnings=0 $binaries)

cat >$root/DEBIAN/control <<END
Package: tenon
Version: $version
Architecture: $(dpkg-architecture --query DEB_HOST_ARCH)
Maintainer: ${DEB_MAINTAINER:-The Tenon project}
Installed-Size: $(du --summarize --apparent-size --block-size=1K $root/usr | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: libopenblas0
Section: science
Priority: optional
Description: small tensor executor in which any C function is an op
 Tenon runs TensorFlow and ONNX models from C, and can watch, record or replace
 each op. This package holds the libraries, their headers and the command.
END
dpkg-deb --root-owner-group -Zgzip --build $root "$out"
