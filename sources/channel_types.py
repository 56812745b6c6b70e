"""What a channel records, by its name. Most formats call every channel EEG."""

import re

_NAMES = {
    "eog": r"[vhlrsi]?eog|[lr]oc(?!\w)",
    "ecg": r"[vhlr]?e[ck]g",
    "emg": r"[vhlr]?emg|chin(?![a-z])",
    "stim": r"(trig(ger)?|trg|marker|event)(s|stream|channel)?(?![a-z])|(status|stim)$|sti ?\d",
    "resp": r"(resp(iration)?|(air)?flow|nasal|thor(ax)?|chest|abd(o|omen)?|snore)(?![a-z])",
    "misc": r"(s[ap]o2|osat|(et)?co2|pleth?|ppg|pulse|heart|gsr|eda|erg|light|sound|photic"
    r"|(body )?position|battery|counter)(?![a-z])"
    # "Temp3", "HR2" and "ACC1" are contacts inside the brain.
    r"|(temp(erature)?|hr|ibi)(?![a-z\d])|accel|acc[ _]?[xyz]$|gyro",
}
_PATTERNS = {kind: re.compile(rf"((eeg|pol)[ _])?({own})", re.I) for kind, own in _NAMES.items()}


def type_by_name(name: str) -> str:
    """MNE's type for a channel that was taken for EEG, which it may well be."""
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(name)), "eeg")
