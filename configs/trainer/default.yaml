accelerator: auto # a GPU if there is one; or cpu, or cuda
devices: 1 # see trainer=ddp
num_nodes: 1
max_epochs: 60 # the learning rate falls to zero over these, along a cosine
patience: 20 # stop after this many epochs without a better validation loss
enable_progress_bar: true
