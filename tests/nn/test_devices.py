import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def run_scenarios(folder, devices, launches=((),)):
    """The results of `scenarios.py` in a process for each launch, on simulated devices."""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling is most of the time.
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    paths = [folder / f"{index}.npz" for index in range(len(launches))]
    script = Path(__file__).with_name("scenarios.py")
    processes = [
        subprocess.Popen([sys.executable, script, path, *launch], env=environment)
        for path, launch in zip(paths, launches, strict=True)
    ]
    try:
        assert not any(process.wait(timeout=600) for process in processes)
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(path)) for path in paths]


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    return run_scenarios(tmp_path_factory.mktemp("one"), devices=1)[0]


@pytest.mark.parametrize("devices", [2, 8])
def test_several_devices_give_the_results_of_one(on_one_device, tmp_path, devices):
    (results,) = run_scenarios(tmp_path, devices)
    for name, expected in on_one_device.items():
        assert_allclose(results[name], expected, atol=1e-5, equal_nan=False, err_msg=name)


def test_two_processes_of_two_devices_take_the_steps_of_one(on_one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    first, second = run_scenarios(tmp_path, 2, [(port, "0"), (port, "1")])
    assert_allclose(first["shares"], on_one_device["shares"], atol=1e-5, equal_nan=False)
    for name in "shares", "acoustic", "statistics":
        assert_array_equal(first[name], second[name], err_msg=name)
    causes = ["differ in batch_size, epochs", "process 0 could not", "`shared`", "data as arrays"]
    assert all(map(str.__contains__, second["refusals"], causes)), second["refusals"]
    assert "one or more" in first["refusals"][1]
    assert "classes are 0 to 2" in first["refusals"][4]
    assert "process 0 could not" in second["refusals"][4]
