"""Times the backbone's compute paths beside other backbones, and checks the paths against each other."""
