# Several processes, which share out the points of each batch. Ridge models always fit in one.
defaults: [default, _self_]
devices: null # on each machine; null is every GPU, or two processes if there is none
