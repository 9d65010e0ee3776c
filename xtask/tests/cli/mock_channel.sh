# Writes a conda channel into ./site. Its Python starts the one in the folder $1.
top=$PWD channel=$PWD/site/conda-forge
mkdir -p "$channel/linux-64" "$channel/noarch" package
cd package

# Packs the files here as NAME VERSION.
pack() {
  about="\"name\": \"$1\", \"version\": \"$2\", \"build\": \"0\", \"build_number\": 0"
  file=$1-$2-0.tar.bz2
  mkdir info
  find . -path ./info -prune -o -type f -printf '%P\n' >info/files
  echo "{$about}" >info/index.json
  tar cjf "$channel/linux-64/$file" ./*
  digest=$(sha256sum <"$channel/linux-64/$file")
  records="${records:+$records, }\"$file\": {$about, \"sha256\": \"${digest%% *}\"}"
  rm -r ./*
}

for name in setuptools pip wheel ninja packaging typing_extensions filelock; do pack $name 1; done
pack sysroot_linux-64 2.28
cp "$channel/linux-64/pip-1-0.tar.bz2" "$top/site/other.tar.bz2"

mkdir bin
cat >bin/python <<END
#!/bin/sh
case \$3 in compileall) exit ;; esac
echo >>'$top/python-starts'
exec '$1/bin/python' "\$@"
END
chmod +x bin/python
pack python 3.12.1

for version in 12.1.0 13.1.0; do
  mkdir bin include
  echo "#define FROM_THE_TOOLCHAIN 1" >include/mock.h
  cat >bin/x86_64-conda-linux-gnu-g++ <<END
#!/bin/sh
version=$version top='$top'
case \$* in *k.cpp*) if [ -f "\$top/hook" ]; then . "\$top/hook"; fi ;; esac
exec '$(command -v c++)' -include "\${0%/*}/../include/mock.h" "\$@"
END
  chmod +x bin/*
  cp bin/x86_64-conda-linux-gnu-g++ bin/x86_64-conda-linux-gnu-gcc
  pack gxx_impl_linux-64 $version
done

echo "{\"info\": {\"subdir\": \"linux-64\"}, \"packages\": {$records}}" >"$channel/linux-64/repodata.json"
echo '{"info": {"subdir": "noarch"}, "packages": {}}' >"$channel/noarch/repodata.json"
