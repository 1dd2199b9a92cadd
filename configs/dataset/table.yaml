# Your own table, with a row for each point.
defaults: [/splitting@_here_, /reading@_here_, _self_]
name: table
test_fraction: null # null is 0.2; or 0, which cross-validates, below 500 bags without a split column
path: null # a file, a folder or a pattern such as "bags/*.csv"
bag: null # the column that says which bag a row is in; null makes each file a bag
target: null # the label's column, or a list of them
task: null # regression or classification; null takes words, or 0 and 1, for classes
features: null # a list of columns; null takes all the others
absolute: [] # features whose absolute value the model uses
group: null # a column whose bags stay together in one part of the split
split: null # a column of train, validation or test; the parts that it lacks are drawn from its training bags
labels: null # a second table, with a row for each bag, that holds the target, group and split columns
