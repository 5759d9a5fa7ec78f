seed: 0
width: 32
lr: 0.01
epochs: 20
