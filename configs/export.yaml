# Writes a saved model as ONNX, to run without phasenet or PyTorch. It needs the extra onnx.
# For example: checkpoint=run/model.pt output=model.onnx
defaults: [command, _self_]

checkpoint: null # a run's model.pt
output: model.onnx
coverage: null # of the intervals; null is 0.9, if the model has them
