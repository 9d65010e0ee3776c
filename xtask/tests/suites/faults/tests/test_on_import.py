import ctypes

ctypes.CDLL("libkernel_matrix_gpu.so").km_not_emulated(b"a call of cuDNN")


def test_it():
    pass
