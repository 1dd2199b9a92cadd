# Applies a saved model to a table of new bags.
# For example: checkpoint=run/model.pt input=new.csv output=predictions.csv
defaults: [reading, command, _self_]

checkpoint: null # a run's model.pt
input: null # a table with the columns that the model was trained on
labels: null # a second table, with a row for each bag, that holds the model's covariates
output: predictions.csv # or .tsv or .parquet
points: null # a second output, with each point's influence on its bag's prediction
bag: null # as in training unless it is set; bag=null makes each file a bag
coverage: null # of the intervals; null is 0.9, if the model has them
accelerator: auto # a GPU if there is one; or cpu, or cuda
