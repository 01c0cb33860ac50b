"""What a build leaves, read with no compiler: assembly, code objects, and the files that hold them."""
