"""Loading and configuring liblsl."""

import io
import os
import sys
from configparser import ConfigParser
from pathlib import Path
from typing import Any

from .base import reading

_SEARCHED = ("lsl_api.cfg", "~/lsl_api/lsl_api.cfg", "/etc/lsl_api/lsl_api.cfg")
_THIS_MACHINE = {
    "ports": {"IPv6": "disable"},
    "multicast": {
        "ResolveScope": "machine",
        "ListenAddress": "127.0.0.1",
        "MachineAddresses": "{127.0.0.1}",
        "AddressesOverride": "{}",
        "Interfaces": "{127.0.0.1}",
    },
}


def load_lsl(*, local: bool = False) -> Any:
    """Import pylsl, with the user's lsl_api.cfg. A program that imported it first keeps its own.

    Args:
        local: Whether this process's outlets answer discovery from this machine only.
    """
    settings = None if sys.modules.get("pylsl") else lsl_settings(local=local)
    try:
        import pylsl
    except (ImportError, RuntimeError, OSError) as error:
        raise OSError(
            "Live streams need pylsl and its library liblsl, which could not be loaded. Run "
            "`pip install pylsl`; if that brings no liblsl for this system, also "
            "`conda install -c conda-forge liblsl`, or set PYLSL_LIB to the library's file."
        ) from error
    if settings:
        try:
            pylsl.set_config_content(settings)
        except NotImplementedError as error:
            raise OSError("This liblsl is older than 1.17.7. Install a newer one.") from error
    return pylsl


def lsl_settings(*, local: bool) -> str:
    """The user's settings, with this machine as a known peer.

    Outlets that ignore multicast share one discovery port, on which only one of them hears a
    query. A known peer is asked on every outlet's own port.
    """
    config: Any = ConfigParser(interpolation=None)
    config.optionxform = str
    config.read_dict({"log": {"level": "-3"}, "lab": {}})
    found = (path for name in _SEARCHED if (path := Path(name).expanduser()).is_file())
    if path := os.environ.get("LSLAPICFG") or next(found, None):
        with reading(path, "LSL settings"):
            config.read_string(Path(path).read_text("utf-8-sig"))
    peers = config["lab"].get("KnownPeers", "").strip("{} ").split(",")
    peers = dict.fromkeys(filter(None, [*map(str.strip, peers), "127.0.0.1"]))
    config["lab"]["KnownPeers"] = "{" + ", ".join(peers) + "}"
    config.read_dict(_THIS_MACHINE if local else {})
    config.write(text := io.StringIO())
    return text.getvalue()
