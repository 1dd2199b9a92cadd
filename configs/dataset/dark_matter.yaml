# Simulated galaxy clusters, each seen along three lines of sight, or a catalogue of your own.
defaults: [/splitting@_here_, /reading@_here_, _self_]
name: dark_matter
test_fraction: null # null is 0.2; or 0, which cross-validates, for your own catalogue below 500 bags
validation_fraction: 0.135 # with the 1,000 for calibration, about 3,000 bags
num_clusters: 5028
interlopers: 0.0 # the mean share of a bag's galaxies that are not in the cluster
seed: 0

path: null # your own catalogue, in place of the simulation, with these columns:
bag: bag
group: cluster # a cluster's lines of sight stay in one part of the split; null if each has only one
target: log_mass
features: [v_los]
absolute: [v_los]
