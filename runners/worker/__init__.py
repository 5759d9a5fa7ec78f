"""A worker, the child process that it forks for each run, and ways to start them."""
