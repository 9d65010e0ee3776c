{% set version = "1.10" %}
{% set kind = "cpu" if cuda_compiler_version in ("None", None) else "cuda" %}

package:
  name: twice
  version: {{ version }}

source:
  path: ../upstream
  patches:
    - 0001-name-the-package.patch
    - 0000-for-windows.patch  # [win]

build:
  number: 0
  skip: true  # [win]
  skip: true  # [cuda_compiler_version == "None"]
  script: {{ PYTHON }} -m pip install . -vv
  script_env:
    - TORCH_CUDA_ARCH_LIST=8.0  # [(cuda_compiler_version or "").startswith("12")]
    - TORCH_CUDA_ARCH_LIST=9.0  # [(cuda_compiler_version or "").startswith("13")]

requirements:
  build:
    - {{ compiler('cxx') }}
    - {{ compiler('cuda') }}
    - {{ stdlib('c') }}
    - ninja
  host:
    - python
    - pip
    - setuptools
    - pytorch
    - pytorch * {{ kind }}*
    - cuda-version {{ cuda_compiler_version }}
  run:
    - python
    - {{ pin_compatible('pytorch', max_pin='x.x') }}
