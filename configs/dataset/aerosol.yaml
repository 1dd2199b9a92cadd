# MISR1: 800 bags of 100 satellite pixels, labelled with the aerosol optical depth.
defaults: [/splitting@_here_, _self_]
name: aerosol
path: null # null uses data/MISR1.mat if it is there, and otherwise downloads the file once
authors_split: true # their 160 test bags; false draws the test bags with split_seed
