"""Images, video, sound and histograms, from what a script has to the files that are stored."""
