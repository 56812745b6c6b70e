"""Folders and files that hold whole data sets: BIDS, CND and the 60 nouns."""
