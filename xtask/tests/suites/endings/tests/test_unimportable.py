from answer import QUESTION


def test_it():
    assert QUESTION
