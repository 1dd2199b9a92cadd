# Your own table, with a row for each point.
defaults: [/splitting@_here_, /reading@_here_, _self_]
name: table
path: null
bag: null # the column that says which bag a row is in
target: null # the label's column, or a list of them
features: null # a list of columns; null takes all the others
absolute: [] # features whose absolute value the model uses
group: null # a column whose bags stay together in one part of the split
