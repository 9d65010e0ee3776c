#!/bin/bash
set -euxo pipefail

if [[ $cuda_compiler_version != None ]]; then
  export FORCE_CUDA=1
fi
sed -i 's/-DEDITED=0/-DEDITED=1/' setup.py
$PYTHON -m pip install . -vv
