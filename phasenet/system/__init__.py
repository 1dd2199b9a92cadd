"""What depends on the machine: files, folders, devices and threads."""
