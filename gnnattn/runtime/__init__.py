"""What any program of ours needs: errors, files, options, worker processes, archives and work folders."""
