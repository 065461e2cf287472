"""The training loop, and the devices and backends that it runs on."""
