"""A mock amplifier that a test drives line by line; see `loopback.device`."""

import sys

import numpy as np
from loopback import lsl

outlets = {}
T0 = 1000.0


def offer(name, labels=(), *, sfreq=100, type="EEG", form="float32", source="same"):
    n = len(labels) or 1
    info = lsl.StreamInfo(name, type, n, sfreq, form, f"{source} {name}")
    channels = info.desc().append_child("channels")
    for label in labels:
        channel = channels.append_child("channel")
        channel.append_child_value("label", label)
        channel.append_child_value("unit", "microvolts")
    outlets[name] = lsl.StreamOutlet(info)


def send(name, start, stop, *, sfreq=100):
    """Sample i holds i + c / 4 in channel c, and is stamped T0 + i / sfreq."""
    outlet, rows = outlets[name], np.arange(start, stop)
    assert outlet.wait_for_consumers(20)
    data = rows[:, None] + np.arange(outlet.channel_count) / 4
    outlet.push_chunk(data.astype("f4"), (T0 + rows / sfreq).tolist())


def mark(name, label, time):
    assert outlets[name].wait_for_consumers(20)
    outlets[name].push_sample([label], T0 + time)


for line in sys.stdin:
    exec(line)
    print("done", flush=True)
