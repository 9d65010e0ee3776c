"""Packages that load their libraries in the ways that real ones do. BROKEN adds faulty ones."""

import os

from setuptools import Extension, setup


def library(name: str, **macros: str) -> Extension:
    return Extension(name, ["library.c"], define_macros=list(macros.items()))


packages = ["good", "needy"]
libraries = [
    library("good.core", DEFINES="core"),
    library("good._C", INIT="PyInit__C", CALLS="core"),
    library("good.ops_cpu", CLAIMS='"ops"', INIT="PyInit_ops"),
    library("good.ops_cuda", CLAIMS='"ops"', INIT="PyInit_ops_cuda"),
    library("needy._C", INIT="PyInit__C"),
]
if "BROKEN" in os.environ:
    packages = ["quiet", "wrong"]
    libraries = [
        library("quiet.plain", DEFINES="plain"),
        library("wrong._C", INIT="PyInit__C"),
        library("hidden", INIT="PyInit_hidden", HIDDEN="1"),
        library("mangled", INIT="_Z14PyInit_mangledv"),
        library("renamed", INIT="PyInit_old"),
        library("aborts", CLAIMS='"PATH"'),
        library("unbound", CALLS="_Z6absenti"),
    ]
setup(name="loading", packages=packages, ext_modules=libraries)
