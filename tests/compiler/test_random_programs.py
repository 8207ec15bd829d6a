import collections

import pytest
from random_programs import check_seed


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_python_the_interpreter_and_native_code_agree(first):
    endings = collections.Counter(check_seed(seed) for seed in range(first, first + 100))
    assert endings["returned"] >= 70, "too few programs run to their end to test much"
