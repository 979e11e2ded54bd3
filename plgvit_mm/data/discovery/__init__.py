"""Works out how a data folder is laid out: its label format, its images, its classes and its statistics."""
