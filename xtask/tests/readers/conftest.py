"""Tests that read the reports with other people's programs. `.ci/reports` runs them."""

import pytest
import runs


def made_by(make):
    @pytest.fixture(scope="session")
    def folder(tmp_path_factory):
        return make(tmp_path_factory.mktemp(make.__name__))

    return folder


green = made_by(runs.green)
red = made_by(runs.red)
tested = made_by(runs.with_tests)
large = made_by(runs.large)
hostile = made_by(runs.hostile)
