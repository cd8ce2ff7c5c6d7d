"""What a config needs of a device, from compiling its step without weights or data."""
