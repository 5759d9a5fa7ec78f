"""What every other package uses: errors, text, values, hashes and output formats."""
