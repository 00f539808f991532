"""Where the table lies in a text file or a sheet: under titles, above totals."""
