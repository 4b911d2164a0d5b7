"""Place recognition: AKAZE keyframes, a growing vocabulary and geometric verification."""
