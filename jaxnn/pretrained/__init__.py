"""Pretrained networks as pure functions of a configuration and parameters. `io` loads them."""
