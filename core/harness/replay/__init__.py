"""What `intervention` and `action-order` share in an environment: pairs of futures, by replay."""
