"""From stored results to means over seeds, tables, comparisons and verdicts. It reads no SQL."""
