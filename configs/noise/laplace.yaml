# Laplace noise.
defaults: [gaussian, _self_]
family: laplace
