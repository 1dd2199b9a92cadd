# Tests whether two samples differ, and whether one could be merely noisier.
# For example: x=before.csv y=after.csv
defaults: [reading, command, _self_]

x: null # two files, with a row for each measurement;
y: null
input: null # or one file,
label: null # and the column that tells its two samples apart
labels: null # the two values of that column to compare, if it has more
features: null # a list of the columns to compare; null takes all the others
group: null # a column whose rows depend on each other, such as a subject's repeated measurements
block: null # for a time series, a number of rows well beyond its memory; 1 declares the rows independent
weight: null # not supported: the tests count every row once
scale: auto # on which noise is additive: linear, log or arcsinh:COFACTOR; for single columns, as in {CD3:log}
scores: null # a file for each row's score, which says how far that row sets its sample apart
alpha: 0.05 # the chance of a false alarm
n_resamples: 999
seed: 0
accelerator: auto # a GPU if there is one; or cpu, or cuda

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
