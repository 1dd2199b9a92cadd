"""What a run shows and leaves behind: tables, plots, pages and TensorBoard's summaries."""
