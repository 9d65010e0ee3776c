from ._C import ANSWER as ANSWER
