import triton


def test_it():
    assert triton
