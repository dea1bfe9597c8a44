"""What a leaf of a plan can read: the star, its coded copy and its cuboids."""
