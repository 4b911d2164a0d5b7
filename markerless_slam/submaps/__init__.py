"""A stereo point cloud per submap, and loop closures between overlapping ones."""
