#!/bin/bash
# make_packages.sh FOLDER: packages what has been built. Needs neither root nor the network.
source "$(dirname "$0")/common.sh"

command -v dpkg-shlibdeps >/dev/null || die "Debian's packages are made on Debian, with dpkg-dev"
umask 022
mkdir -p "$1"
out=$(realpath "$1")
work=$(mktemp -d)
# The manifest could be root's, and stop an ordinary user's next run.
trap 'rm -rf "$work" build/install_manifest.txt' EXIT
rm -f build/install_manifest.txt

version=$(build/bin/dsec --version)
version=${version#dsec }
grep -qxF "version = \"$version\"" python/pyproject.toml ||
  die "dsec is version $version, and python/pyproject.toml has another"
# The same commit gives the same dates.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

# dpkg's tools expect this folder, and a tree for each package in it.
debian=$work/debian
cp -r deploy/debian "$debian"
cat >"$debian/changelog" <<END
dsec ($version) bookworm; urgency=medium

  * Built from commit $(git rev-parse --short HEAD 2>/dev/null || echo unknown), whose history lists the changes.

 -- $(sed -n 's/^Maintainer: //p' "$debian/control")  $(date -uRd "@$SOURCE_DATE_EPOCH")
END

# finish PACKAGE: makes the .deb of its tree.
finish() (
  cd "$work"
  tree=debian/$1
  install -Dm 644 -t "$tree/usr/share/doc/$1" debian/copyright
  gzip -9n <debian/changelog >"$tree/usr/share/doc/$1/changelog.gz"
  mkdir "$tree/DEBIAN"
  for file in "$tree".*; do cp "$file" "$tree/DEBIAN/${file##*.}"; done
  chmod -R u=rwX,go=rX "$tree"
  (cd "$tree" && find . -type f ! -path './DEBIAN/*' ! -path './etc/*' -printf '%P\0' | sort -z |
    xargs -0 md5sum >DEBIAN/md5sums)
  dpkg-gencontrol -p"$1" -P"$tree" "${@:2}"
  dpkg-deb --root-owner-group -Zxz -z2 --build "$tree" "$out" >/dev/null
)

tree=$debian/dsec
DESTDIR=$tree cmake --install build --prefix /usr --strip >/dev/null
# Debian 12's tools for units look here.
mv "$tree/usr/lib" "$tree/lib"
rm "$tree/usr/share/doc/dsec/LICENSE"
gzip -9n "$tree/usr/share/man/man1/dsec.1"
libraries=$(env -C "$work" dpkg-shlibdeps -O --warnings=0 debian/dsec/usr/bin/dsec)
finish dsec -V"$libraries"

# From a copy, since setuptools would add what an earlier build left in the checkout.
mkdir "$work/sdk"
cp -rL python/{dsec,pyproject.toml,LICENSE} "$work/sdk"
build/venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --no-index \
  --no-build-isolation --wheel-dir "$out" "$work/sdk"
modules=$debian/python3-dsec/usr/lib/python3/dist-packages
build/venv/bin/python -m zipfile --extract "$out/dsec_client-$version"-*.whl "$modules"
# Without its record, pip leaves dpkg's files alone.
rm -r "$modules"/*.dist-info/{RECORD,licenses}
finish python3-dsec
