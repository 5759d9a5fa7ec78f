"""What `worldlab.wandb` is made of."""
