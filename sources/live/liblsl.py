"""Loading and configuring liblsl."""

import os
import sys
from pathlib import Path
from typing import Any

from ..base import reading

_SEARCHED = ("lsl_api.cfg", "~/lsl_api/lsl_api.cfg", "/etc/lsl_api/lsl_api.cfg")
_THIS_MACHINE = {
    "ports.IPv6": "disable",
    "multicast.ResolveScope": "machine",
    "multicast.ListenAddress": "127.0.0.1",
    "multicast.MachineAddresses": "{127.0.0.1}",
    "multicast.AddressesOverride": "{}",
    "multicast.Interfaces": "{127.0.0.1}",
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
    settings = {"log.level": "-3"}
    found = (path for name in _SEARCHED if (path := Path(name).expanduser()).is_file())
    if path := os.environ.get("LSLAPICFG") or next(found, None):
        with reading(path, "LSL settings"):  # to liblsl they are bytes, of which it uses the ASCII
            settings |= _parse(Path(path).read_text("utf-8-sig", errors="replace"))
    peers = settings.get("lab.KnownPeers", "").strip("{} ").split(",")
    peers = dict.fromkeys(filter(None, [*map(str.strip, peers), "127.0.0.1"]))
    settings["lab.KnownPeers"] = "{" + ", ".join(peers) + "}"
    settings |= _THIS_MACHINE if local else {}
    named = ((*name.partition("."), value) for name, value in settings.items())
    return "".join(f"[{section}]\n{key} = {value}\n" for section, _, key, value in named if key)


def _parse(text: str) -> dict[str, str]:
    """Values by "section.key". As in liblsl, a section may return and indentation means nothing.

    liblsl drops a whole file for one bad line, and then searches the network. So none reaches it.
    """
    settings, section = dict[str, str](), ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        key, equals, value = map(str.strip, line.partition("="))
        if line.startswith("[") and "]" in line:
            section = line[1 : line.index("]")] + "."
        elif line and line[0] not in ";#":
            if not (key and equals):
                raise ValueError(f"line {number} is no [section], ; comment or KEY = VALUE")
            if value and settings.setdefault(section + key, value) != value:
                raise ValueError(f"line {number} gives {key} a second value")
    return settings
