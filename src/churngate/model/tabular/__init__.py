"""Find the table in delimited text or a sheet: its separator, its header, and its rows under titles and above totals.

Files and requests are both read by this code, so it travels with every logged model.
"""
