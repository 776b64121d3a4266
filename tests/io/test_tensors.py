from contextlib import suppress

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.tensors import Format

KIND = Format("sample", version=1)


def test_a_damaged_file_is_refused_or_reads_back_equal(tmp_path, damaged):
    path, arrays = tmp_path / "x", {"a": np.arange(6.0).reshape(2, 3), "b/c": np.int8([1])}
    KIND.write(path, arrays, {"name": "é"})
    survived = 0
    for content in damaged(path.read_bytes(), 300):
        path.write_bytes(content)
        with suppress(InputError):
            with KIND.reading(path) as stored:
                survived += 1
            np.testing.assert_equal(tuple(stored), ({"version": 1, "name": "é"}, arrays))
    assert 0 < survived < 300
