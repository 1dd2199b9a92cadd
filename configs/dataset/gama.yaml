# 3,056 observed galaxy groups, embedded in the package. data/gama_groups/README.md has the columns and the credit.
defaults: [/splitting@_here_, _self_]
name: gama
target: log_mass # or log_luminosity, or a list of both
features: [v_los, radius]
absolute: [v_los]
training_noise: 0.0 # for model=robust alone, which loses accuracy by preparing such small bags for noise
