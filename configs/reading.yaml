# How a user's file is written. Every command that reads one has these options.
separator: null # between a text file's cells; null finds it
decimal: null # "point" or "comma"; null takes the one that the file uses, and stops if that is unclear
encoding: utf-8 # of a text file, such as cp1252 or utf-16
header: true # false names the columns by position: 0, 1, 2, …
part: null # the sheet of a spreadsheet, or the array or group of a MAT, NPZ or HDF5 file
missing: [] # numbers that stand for a missing value, such as [-9999]
drop_missing: false # drop the rows with a missing value, and count them
