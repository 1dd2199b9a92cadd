# Uniform noise: symmetric but not positive definite, so it can flip a phase.
defaults: [gaussian, _self_]
family: uniform
