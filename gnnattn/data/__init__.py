"""States as arrays: encoding, padded batches, datasets on disk, and jraph interchange."""
