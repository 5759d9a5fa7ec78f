"""`action-order` on a spring that can slip, with the source's executors."""
