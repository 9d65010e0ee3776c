from setuptools import Extension, setup

setup(name="a", ext_modules=[Extension("right", ["m.c"])])
