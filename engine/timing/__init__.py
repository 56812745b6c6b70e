"""From the timestamps and trigger lines of devices to one clock."""
