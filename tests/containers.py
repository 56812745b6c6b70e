"""Writers of MATLAB files and BIDS folders, for the tests of their readers."""

import h5py
import numpy as np
from scipy.io import savemat


def cell(*rows):
    """A MATLAB cell with these rows."""
    out = np.empty((len(rows), len(rows[0])), object)
    for i, j in np.ndindex(out.shape):
        out[i, j] = rows[i][j]
    return out


def structs(**fields):
    """A struct array, from each field's values."""
    columns = cell(*fields.values())
    out = np.empty((1, columns.shape[1]), [(name, object) for name in fields])
    for name, values in zip(fields, columns, strict=True):
        out[name][0] = values
    return out


def save_mat(path, variables, version="7"):
    if version != "7.3":
        savemat(path, variables, do_compression=version == "7")
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            _write(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def _write(group, name, value):
    """As MATLAB does: axes reversed, text as 16-bit codes, cells as references."""
    array = np.atleast_2d(value)
    if isinstance(value, dict) or array.dtype.names:
        item, kind = group.create_group(name), "struct"
        for key in array.dtype.names or value:
            _write(item, key, value[key])
    elif isinstance(value, str):
        codes = np.array([[ord(letter)] for letter in value], "u2")
        item, kind = group.create_dataset(name, data=codes), "char"
    elif array.dtype == object:
        item, kind = group.create_dataset(name, array.T.shape, h5py.ref_dtype), "cell"
        for i, j in np.ndindex(array.shape):
            held = group.file["#refs#"]
            item[j, i] = _write(held, str(len(held)), array[i, j]).ref
    else:
        item, kind = group.create_dataset(name, data=array.T.astype(float)), "double"
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    return item


def touch(root, *names, text="onset\tduration\n1\t0\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
