# Score the clean test bags only.
defaults: [gaussian, _self_]
levels: []
