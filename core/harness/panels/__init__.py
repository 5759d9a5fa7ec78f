"""What the tests on sensor tables stand on: panels, the split, the chart and the compilers."""
