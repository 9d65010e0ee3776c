from setuptools import Extension, setup

setup(
    name="answer",
    packages=["answer"],
    ext_modules=[Extension("answer._C", ["answer.c"])],
    install_requires=["six"],
    extras_require={"test": ["toml", "triton", "idna==0.0.999"], "docs": ["sphinx"]},
)
