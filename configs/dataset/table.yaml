# Your own table, with a row for each point.
defaults: [/splitting@_here_, /reading@_here_, _self_]
name: table
test_fraction: null # null is 0.2; or 0, which cross-validates, below 500 bags without a split column
path: null # a file, a folder or a pattern such as "bags/*.csv"
bag: null # the column that says which bag a row is in; null makes each file a bag
target: null # the label's column, or a list of them
task: null # regression or classification; null takes words, or 0 and 1, for classes
features: null # a list of columns; null takes all the others that vary within a bag
absolute: [] # features whose absolute value the model uses
weight: null # a column of each point's weight, such as its probability of being a member
errors: null # for some features, the column with the standard deviation of their values, as in {v_los:e_v}
covariates: [] # columns with one value for each bag, in this table or in labels
categorical: [] # features or covariates that hold names or codes; a column of a few words is found by itself
group: null # a column whose bags stay together in one part of the split
split: null # a column of train, validation or test; the parts that it lacks are drawn from its training bags
labels: null # a second table, with a row for each bag, that holds the target, group and split columns, and any covariates
