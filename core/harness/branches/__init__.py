"""What the two tests of several sensors stand on, on episodes: a method with one sensor."""
