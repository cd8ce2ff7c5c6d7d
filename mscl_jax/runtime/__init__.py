"""Devices, hosts, storage, locks, and the settings of the process."""
