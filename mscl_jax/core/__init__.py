"""What every layer shares: errors, types, roles, devices, hosts, storage and the process."""
