"""What every layer uses: errors, limits, array types, random numbers, safe files, threads and progress."""
