"""The one frame that every model is a setting of, its presets and its file format."""
