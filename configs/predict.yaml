defaults: [reading, command, _self_]

checkpoint: null # a run's model.pt
input: null # a table with the columns that the model was trained on
output: predictions.csv # or .tsv or .parquet
bag: null # the input's bag column, if its name differs from the one in training
accelerator: auto # a GPU if there is one; or cpu, or cuda
