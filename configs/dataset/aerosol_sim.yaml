# Simulated pixels in the shape of MISR1.
defaults: [/splitting@_here_, _self_]
name: aerosol_sim
num_bags: 800
bag_size: 100
seed: 0
