"""A script written for W&B. Only its import has been changed."""

import numpy as np

import worldlab.wandb as wandb

run = wandb.init(project="line", config={"lr": 0.1, "seed": 0}, name="descent", tags=["example"])
wandb.config.update({"epochs": 4}, allow_val_change=True)
wandb.define_metric("val.error", summary="min")

rng = np.random.default_rng(wandb.config.seed)
x = rng.normal(size=64)
slope = 0.0
for epoch in range(wandb.config["epochs"]):
    for _ in range(3):
        gradient = 2 * np.mean(x * (slope - 3) * x)
        slope -= wandb.config.lr * gradient
        wandb.log({"gradient": gradient}, commit=False)
        wandb.log({"train/loss": np.mean(((slope - 3) * x) ** 2), "epoch": epoch})
    residuals = (slope - 3) * x
    picture = wandb.Image(np.outer(residuals, residuals).clip(0, 1), caption=f"epoch {epoch}")
    wandb.log({"val": {"error": abs(slope - 3)}, "residuals": wandb.Histogram(residuals)})
    wandb.log({"products": picture, "slope": slope}, step=10 * (epoch + 1))

run.summary["slope_found"] = slope
wandb.finish()
