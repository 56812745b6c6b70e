"""Tables as text or spreadsheets, and the events, signals and confounds in them."""
