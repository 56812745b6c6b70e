"""Writers of EDF, BDF and XDF files, for the tests of their readers."""

import struct

import numpy as np


def write_edf(path, channels, n_records, *, starts=None, marks=(), patient="X X X X", span=None):
    """Records of 1 s. `channels` maps labels to digital values, and `marks` has (onset, bytes).

    A value is that many microvolts, unless the digital range stands for the physical `span`.
    """
    bdf = path.suffix == ".bdf"
    width, top = (3, 2**23) if bdf else (2, 2**15)
    texts = [b"+%g\x14\x14\0" % start for start in starts or range(n_records)]
    for i, mark in enumerate(marks):
        texts[i % n_records] += b"+%g\x14%s\x14\0" % mark
    size = max(map(len, texts))
    labels = [*channels, "BDF Annotations" if bdf else "EDF Annotations"]
    sizes, n = [len(values) // n_records for values in channels.values()] + [size], len(labels)
    low, high = span or (-top, top - 1)
    fields = [(8, ["0"]), (80, [patient, "Startdate X X X X"]), (8, ["01.01.20", "00.00.00"])]
    fields += [(8, [256 * (n + 1)]), (44, ["EDF+D" if starts else "EDF+C"]), (8, [n_records, 1])]
    fields += [(4, [n]), (16, labels), (80, [""] * n), (8, ["uV"] * n + [low] * n + [high] * n)]
    fields += [(8, [-top] * n + [top - 1] * n), (80, [""] * n), (8, sizes), (32, [""] * n)]
    with path.open("wb") as file:
        file.write("".join(str(v).ljust(w) for w, values in fields for v in values).encode())
        for i, text in enumerate(texts):
            for values in channels.values():
                record = np.rint(np.reshape(values, (n_records, -1))[i]).astype("<i4")
                file.write(record.view("u1").reshape(-1, 4)[:, :width].tobytes())
            file.write(text.ljust(width * size, b"\0"))
    return path


def write_xdf(path, *streams):
    """Each stream is (name, {label: (unit, values)}, further XML), of type EEG at 100 Hz."""

    def chunk(tag, number, content):
        return struct.pack("<BIHI", 4, len(content) + 6, tag, number) + content

    chunks = []
    for number, (name, channels, more) in enumerate(streams, 1):
        described = "".join(
            f"<channel><label>{label}</label><unit>{unit}</unit></channel>"
            for label, (unit, _) in channels.items()
        )
        xml = (
            f"<info><name>{name}</name><type>EEG</type><nominal_srate>100</nominal_srate>"
            f"<channel_count>{len(channels)}</channel_count><channel_format>float32</channel_format>"
            f"<desc><channels>{described}</channels>{more}</desc></info>"
        )
        rows = np.column_stack([values for _, values in channels.values()]).astype("<f4")
        body = (struct.pack("<Bd", 8, 50 + i / 100) + row.tobytes() for i, row in enumerate(rows))
        samples = struct.pack("<BI", 4, len(rows)) + b"".join(body)
        chunks += [chunk(2, number, xml.encode()), chunk(3, number, samples)]
    path.write_bytes(b"XDF:" + b"".join(chunks))
    return path
