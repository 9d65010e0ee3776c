import a_dependency  # noqa: F401
