"""The sums of lagged products from which most models are solved."""
