"""What `monitor` says of the champion on fresh rows."""
