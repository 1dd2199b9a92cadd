# How a user's file is written. Every command that reads one has these options.
separator: null # between a text file's cells, where " " is any run of spaces; null finds it
decimal: null # "point" or "comma"; null takes the one that the file uses, and stops if that is unclear
encoding: utf-8 # of a text file, such as cp1252 or utf-16
header: null # false names the columns by position: 0, 1, 2, …; null takes a header, and stops if it looks like data
comments: null # whether a row that starts with "#" is a comment; null stops if that is unclear
part: null # a sheet, a FITS extension, an array or group, or an AnnData's layer or entry of obsm
missing: [] # numbers that stand for a missing value, such as [-9999]
drop_missing: false # drop the rows with a missing value, and count them
compensate: null # false leaves an FCS file's spillover matrix unapplied; null applies it, unless the model did not
