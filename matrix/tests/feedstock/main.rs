//! Recipes and variant files, from their text to the builds that they come to.

mod pins;
mod recipes;

use std::{fs, path::PathBuf};

use kernel_matrix_cells::{
    Axes, Axis, Catalog,
    feedstock::{Build, Builds, Feedstock, Origin, Output, Request, Requirement, TestKind},
};
use tempfile::TempDir;

const META: &str = r#"{% set name = "Ops" %}
{% set version = "1.10" %}
# {{ never_rendered() }}
package:
  name: {{ name|lower }}
  version: {{ version }}
source:
  url: https://example.com/{{ name[0] }}/{{ PKG_NAME }}-{{ '.'.join(version.split('.')[:2]) }}.tar.gz
  md5: ABABABABABABABABABABABABABABABAB
  patches:
    - all.patch
    - cuda13.patch  # [(cuda_compiler_version or "").startswith(("13", "14"))]
    - osx.patch     # [osx and never_asked]
build:
  skip: true  # [win]
  skip: true  # [py<312 and cuda_compiler_version is not None]
  script: first
  script: {{ PYTHON }} -m pip install .  # [linux64]
  script_env:
    - FROM_CI
    - FORCE_CUDA=1  # [cuda_compiler_version not in (undefined, "None")]
requirements:
  build:
    - {{ compiler('cxx') }}
    - {{ compiler('cuda') }}  # [cuda_compiler_version != "None"]
    - {{ stdlib("c") }}
  host:
    - python
    - pytorch
    - pytorch =*={{ "cpu" if cuda_compiler_version == "None" else "cuda" }}*
  run:
    - {{ pin_compatible('numpy', max_pin='x') }}
"#;

const V1: &str = r#"context:
  name: Ops
  version: 1.10
  number: 2
  gpu: ${{ cuda_compiler_version != "None" }}
package:
  name: ${{ name|lower }}
  version: ${{ version }}
source:
  - url: https://example.com/${{ name[0] }}/ops-${{ version }}.tar.gz
    md5: ABABABABABABABABABABABABABABABAB
    patches:
      - all.patch
      - if: gpu and match(cuda_compiler_version, ">=13")
        then: cuda13.patch
      - ${{ "osx.patch" if osx }}
build:
  number: ${{ number + 1 }}
  string: py${{ python | version_to_buildstring }}h${{ hash }}
  skip:
    - win
    - match(python, "<3.12")
  script:
    env:
      FORCE_CUDA: ${{ "1" if gpu else env.get("FORCE_CUDA", default="0") }}
    content:
      - if: unix
        then: ${{ PYTHON }} -m pip install .
        else: first
requirements:
  build:
    - ${{ compiler('cxx') }}
    - if: gpu
      then:
        - ${{ compiler('cuda') }}
    - ${{ stdlib("c") }}
  host:
    - python
    - pytorch
    - pytorch * [build=${{ "cuda" if gpu else "cpu" }}*]
  run:
    - ${{ pin_compatible('numpy', upper_bound='x') }}
"#;

struct Folder(TempDir);

impl Folder {
    /// A feedstock with a CPU and a CUDA 12.9 variant.
    fn with(file: &str, recipe: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write(&format!("recipe/{file}"), recipe);
        folder.variant("cpu", "None", "");
        folder.variant("gpu", "'12.9'", "");
        folder
    }

    /// The keys in `more` replace those before them.
    fn variant(&self, name: &str, cuda: &str, more: &str) {
        let text = format!(
            "cuda_compiler_version: [{cuda}]\ncxx_compiler_version: ['14']\nc_stdlib_version: ['2.17']\n\
             python:\n- 3.12.* *_cpython\npytorch: ['2.1']\ntarget_platform: [linux-64]\n{more}"
        );
        self.write(&format!(".ci_support/{name}.yaml"), &text);
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn plan(&self, request: &Request) -> Result<Builds, String> {
        let offered = [
            (Axis::Torch, "2.1.2 2.6.0 2.10.0"),
            (Axis::Cuda, "12.6.85 12.9.86 13.0.88"),
            (Axis::Gcc, "13.4.0 14.3.0 15.2.0"),
            (Axis::Python, "3.11.9 3.12.7 3.13.1"),
            (Axis::Glibc, "2.17 2.28"),
        ];
        let offered =
            offered.map(|(axis, all)| (axis, all.split(' ').map(|v| v.parse().unwrap()).collect()));
        let catalog = Catalog { offered: offered.into(), ..Catalog::default() };
        Feedstock::open(self.0.path())
            .and_then(|f| f.builds(request, &catalog))
            .map_err(|error| error.0)
    }

    fn builds(&self) -> Vec<Build> {
        self.plan(&Request::default()).unwrap().builds
    }

    /// Compares each build's torch, CUDA, gcc, Python and glibc.
    #[track_caller]
    fn gives(&self, request: Request, expected: &[&str]) {
        let versions = |build: &Build| {
            let at = build.cell.coordinates();
            at.iter()
                .map(|(axis, v)| v.truncated(axis.series()).to_string())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            self.plan(&request).unwrap().builds.iter().map(versions).collect::<Vec<_>>(),
            expected
        );
    }

    #[track_caller]
    fn refuses(&self, request: Request, cause: &str) {
        let error = self.plan(&request).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    fn migration(&self, text: &str) -> Request {
        Request { migrations: vec![self.write("migration.yaml", text)], ..Request::default() }
    }
}

fn both_formats() -> [Folder; 2] {
    [Folder::with("meta.yaml", META), Folder::with("recipe.yaml", V1)]
}

fn flags(toml: &str) -> Request {
    Request { axes: toml::from_str::<Axes>(toml).unwrap(), ..Request::default() }
}

fn names(build: &Build) -> Vec<&str> {
    build.variants.iter().map(|variant| variant.name.as_str()).collect()
}
