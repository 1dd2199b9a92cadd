# Cauchy noise with the interquartile range of the Gaussian at the same level.
defaults: [gaussian, _self_]
family: cauchy
